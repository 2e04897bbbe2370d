/* Batches and single messages, from the sender's writer to the reader's sink. */
#include "mailbox/intake.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"
#include "support/ledger.h"

static bool out_of_memory;

static void *allocate(void *context, size_t size, size_t alignment) {
    return out_of_memory ? NULL : ledger_allocate(context, size, alignment);
}

static const struct heap heap = {.allocate = allocate, .deallocate = ledger_deallocate};
static struct pool pool;
static struct pool_cache senders[4], readers;
static struct intake intake;
static struct intake_reader reader;
static struct message_queue got;

static void set_up(void) {
    pool_init(&pool, &heap, SIZE_MAX);
    pool_cache_init(&readers, &pool);
    for (size_t i = 0; i < LENGTH(senders); i++)
        pool_cache_init(&senders[i], &pool);
}

static void expect_no_leak(void) {
    pool_cache_flush(&readers);
    for (size_t i = 0; i < LENGTH(senders); i++)
        pool_cache_flush(&senders[i]);
    cr_expect_eq(pool.bytes, 0);
}

TestSuite(intake, .init = set_up, .timeout = SUITE_TIMEOUT);

static struct batch_writer open_batch(uint32_t from, uint32_t size) {
    struct batch_writer writer = {0};
    if (!batch_open(&writer, &senders[from], size, from))
        abort();
    intake_push(&intake, &writer.batch->node);
    return writer;
}

/* Its payload is `number` bytes of that value, as far as they fit. */
static size_t payload_of(uint64_t number) {
    return number % (BATCH_INLINE_PAYLOAD + 1);
}

static void write_number(struct batch_writer *writer, uint64_t number) {
    struct message *message = batch_next_entry(writer);
    *message = (struct message){
        .to = number, .type = writer->batch->from, .size = (uint16_t)payload_of(number)};
    memset(message + 1, (uint8_t)number, message->size);
    batch_publish(writer, batch_entry_size(message->size));
}

static void keep(void *context, struct message *message, uint32_t from) {
    if (from != FROM_NO_BATCH && from != message->type)
        cr_expect_fail("it is not from %u", from);
    message_queue_append(&got, message);
}

static void read_intake(enum intake_depth depth) {
    intake_read(&intake, &reader, depth, &readers, keep, NULL);
}

static bool is_intact(const struct message *message) {
    const uint8_t *payload = (const uint8_t *)(message + 1);
    return message->size == payload_of(message->to) &&
           (!message->size || payload[message->size - 1] == (uint8_t)message->to);
}

static void free_message(struct message *message) {
    if (message->origin < ORIGIN_HEAP)
        pool_give(&readers, message, message->origin);
    else if (message->origin != ORIGIN_EMBEDDED)
        batch_free_lodger(&readers, message);
}

static void expect_got(uint64_t first, uint64_t last) {
    for (uint64_t number = first; number <= last; number++) {
        struct message *message = message_queue_shift(&got);
        cr_assert(message && message->to == number);
        cr_expect(message->origin == ORIGIN_EMBEDDED || is_intact(message));
        free_message(message);
    }
    cr_expect_null(got.first);
}

Test(intake, nodes_are_read_in_the_order_of_their_pushes_whether_open_or_not) {
    static struct message single = {.to = 3, .origin = ORIGIN_EMBEDDED};
    struct batch_writer older = open_batch(0, SMALL_BATCH);
    cr_expect_not(intake_push_single(&intake, &single));
    struct batch_writer newer = open_batch(1, LARGE_BATCH);
    write_number(&newer, 4);
    write_number(&older, 1);
    write_number(&older, 2);
    batch_close(&newer);
    read_intake(READ_UNLESS_BEING_WRITTEN);
    expect_got(1, 4);

    write_number(&older, 5);
    read_intake(READ_UNLESS_BEING_WRITTEN);
    cr_expect_null(got.first);
    read_intake(READ_ALL);
    expect_got(5, 5);
    cr_expect(!intake_is_past(&reader, 1) && !intake_has_closed_batch(&reader));
    batch_close(&older);
    cr_expect(intake_has_closed_batch(&reader));
    read_intake(READ_UNLESS_BEING_WRITTEN);
    cr_expect(intake_is_past(&reader, reader.taken) && !got.first);
    expect_no_leak();
}

Test(intake, a_single_message_learns_whether_it_lies_right_behind_another) {
    static struct message singles[4];
    cr_expect_not(intake_push_single(&intake, &singles[0]));
    cr_expect(intake_push_single(&intake, &singles[1]));
    open_batch(0, SMALL_BATCH);
    cr_expect_not(intake_push_single(&intake, &singles[2]));
    read_intake(READ_ALL);
    cr_expect_not(intake_push_single(&intake, &singles[3]));
}

Test(intake, with_no_memory_for_copies_messages_stay_in_their_batch_until_freed) {
    static const uint32_t sizes[] = {SMALL_BATCH, LARGE_BATCH};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        struct batch_writer writer = open_batch(0, sizes[i]);
        for (uint64_t number = 1; number <= 5; number++)
            write_number(&writer, 5 * i + number);
        batch_close(&writer);
    }
    out_of_memory = true;
    read_intake(READ_ALL);
    cr_expect_eq(got.first->origin, ORIGIN_IN_SMALL_BATCH);
    expect_got(1, 10);
    expect_no_leak();
}

enum { EACH = 20000 };

static void *write_all(void *cache) {
    uint32_t from = (uint32_t)((struct pool_cache *)cache - senders);
    for (uint64_t number = 0; number < EACH;) {
        struct batch_writer writer = open_batch(from, number % 3 ? SMALL_BATCH : LARGE_BATCH);
        while (number < EACH && batch_has_room(&writer, batch_entry_size(payload_of(number))))
            write_number(&writer, number++);
        batch_close(&writer);
    }
    return NULL;
}

Test(intake, every_message_of_many_writers_comes_once_whole_and_in_order) {
    pthread_t threads[LENGTH(senders)];
    for (size_t i = 0; i < LENGTH(senders); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, write_all, &senders[i]), 0);
    uint64_t next[LENGTH(senders)] = {0};
    size_t wrong = 0;
    for (size_t left = LENGTH(senders) * EACH; left;) {
        read_intake(READ_ALL);
        for (struct message *message; (message = message_queue_shift(&got)); left--) {
            wrong += message->to != next[message->type]++ || !is_intact(message);
            free_message(message);
        }
    }
    for (size_t i = 0; i < LENGTH(senders); i++)
        pthread_join(threads[i], NULL);
    read_intake(READ_ALL);
    cr_expect_eq(wrong, 0);
    expect_no_leak();
}
