/* The fixture's hooks, and what they record. */
#include "support/fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINES_KEPT = 1024, LINE_KEPT = 512 };

ust_system *sys;
ust_inbox *inbox;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for all of these */
static char lines[LINES_KEPT][LINE_KEPT];                /* the latest */
static size_t line_count;
static struct dead_letter letters[DEAD_LETTERS_KEPT];
static size_t letter_count;

static void (*own_log)(void *context, ust_log_level level, const char *line);

static void record_line(void *context, ust_log_level level, const char *line) {
    if (own_log)
        own_log(context, level, line);
    pthread_mutex_lock(&lock);
    strncpy(lines[line_count++ % LINES_KEPT], line, LINE_KEPT - 1);
    pthread_mutex_unlock(&lock);
}

static void record_letter(void *context, ust_actor to, const ust_message *message) {
    (void)context;
    struct dead_letter letter = {.to = to,
                                 .type = message->type,
                                 .status = message->status,
                                 .tag = message->tag,
                                 .size = message->size};
    if (message->data)
        memcpy(&letter.head, message->data,
               message->size < sizeof letter.head ? message->size : sizeof letter.head);
    pthread_mutex_lock(&lock);
    if (letter_count < DEAD_LETTERS_KEPT)
        letters[letter_count] = letter;
    letter_count++;
    pthread_mutex_unlock(&lock);
}

void fixture_start(void) {
    fixture_start_with(UST_SYSTEM(.threads = 2));
}

void fixture_start_with(const ust_system_options *options) {
    fixture_stop();
    line_count = letter_count = 0;
    ust_system_options hooked = *options;
    own_log = options->log;
    hooked.log = record_line;
    if (!hooked.log_level)
        hooked.log_level = UST_LOG_INFO;
    if (!hooked.dead_letter)
        hooked.dead_letter = record_letter;
    assert_ok(ust_system_create(&hooked, &sys));
    assert_ok(ust_inbox_open(sys, &inbox));
}

/* Criterion prints an assertion that fails in .fini but passes the test. A crash there fails it. */
static void fail_in_teardown(const char *why) {
    fprintf(stderr, "%s\n", why);
    abort();
}

void fixture_stop(void) {
    if (!sys)
        return;
    ust_status status = ust_system_destroy(sys);
    sys = NULL;
    inbox = NULL;
    if (status)
        fail_in_teardown(ust_explain(status));
    if (logged("a message has leaked"))
        fail_in_teardown("the library says that a message has leaked");
}

const ust_message *next_message(void) {
    const ust_message *message = NULL;
    assert_ok(ust_inbox_receive(inbox, PATIENCE, &message));
    return message;
}

size_t logged(const char *words) {
    size_t count = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < line_count && i < LINES_KEPT; i++)
        count += strstr(lines[i], words) != NULL;
    pthread_mutex_unlock(&lock);
    return count;
}

size_t dead_letter_count(void) {
    pthread_mutex_lock(&lock);
    size_t count = letter_count;
    pthread_mutex_unlock(&lock);
    return count;
}

struct dead_letter dead_letter_at(size_t index) {
    cr_assert_lt(index, DEAD_LETTERS_KEPT);
    wait_until(dead_letter_count() > index);
    return letters[index];
}
