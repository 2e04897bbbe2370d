/* Files each completion from the fixture's inbox under its tag. */
#include "gpu/rig/results.h"

#include <stdio.h>
#include <string.h>

static struct result results[TAGS];
static uint64_t last_tag;
static size_t arrivals;

ust_address address_of(uint64_t tag) {
    return UST_TO(ust_inbox_actor(inbox), tag);
}

ust_address fresh_address(void) {
    if (++last_tag == TAGS)
        cr_assert_fail("the test has used all its tags");
    results[last_tag].place = 0;
    return address_of(last_tag);
}

uint64_t latest_tag(void) {
    return last_tag;
}

void withdraw_tag(void) {
    last_tag--;
}

static void file(const ust_message *message) {
    const ust_completion *done = message->data;
    if (message->type != UST_MSG_COMPLETION || !message->tag || message->tag > last_tag)
        cr_assert_fail("a message of type %#x with tag %lu is owed to nobody", message->type,
                       message->tag);
    struct result *result = &results[message->tag];
    if (result->place)
        cr_assert_fail("request %lu has completed twice", message->tag);
    if (message->status != done->status || (done->outcome == UST_DONE) != (done->status == UST_OK))
        cr_assert_fail("the completion of request %lu contradicts itself", message->tag);
    *result = (struct result){.place = ++arrivals,
                              .from = message->from,
                              .outcome = done->outcome,
                              .status = done->status,
                              .generation = done->generation,
                              .attempts = done->attempts,
                              .driver_error = done->driver_error,
                              .blame = done->blame,
                              .failed_step = done->failed_step,
                              .card_time = done->card_time};
    snprintf(result->driver_name, sizeof result->driver_name, "%s", done->driver_name);
    snprintf(result->kernel, sizeof result->kernel, "%s", done->kernel);
    snprintf(result->detail, sizeof result->detail, "%s", done->detail);
    if (done->fault) {
        snprintf(result->file, sizeof result->file, "%s", done->fault->file);
        snprintf(result->text, sizeof result->text, "%s", done->fault->text);
        result->fault = *done->fault;
        result->fault.file = result->file;
        result->fault.text = result->text;
    }
}

static bool arrives(uint64_t tag, ust_duration timeout) {
    const ust_message *message = NULL;
    while (!results[tag].place && ust_inbox_receive(inbox, timeout, &message) == UST_OK)
        file(message);
    return results[tag].place;
}

const struct result *await(uint64_t tag) {
    if (!arrives(tag, PATIENCE))
        cr_assert_fail("request %lu has no completion", tag);
    return &results[tag];
}

bool has_completed(uint64_t tag) {
    return arrives(tag, 0);
}

const struct result *check_result(struct site site, uint64_t tag, ust_outcome outcome,
                                  ust_status status) {
    static const char *const outcomes[] = {"done", "not started", "failed", "unknown"};
    const struct result *result = &results[tag];
    if (!arrives(tag, PATIENCE))
        cr_assert_fail("%s:%d: %s has no completion", site.file, site.line, site.text);
    if (result->outcome != outcome || result->status != status)
        cr_assert_fail("%s:%d: %s is %s with %s (%s), not %s with %s", site.file, site.line,
                       site.text, outcomes[result->outcome], ust_status_name(result->status),
                       result->detail, outcomes[outcome], ust_status_name(status));
    return result;
}

void check_words(struct site site, const char *text, const char *words) {
    if (!strstr(text, words))
        cr_expect_fail("%s:%d: \"%s\" lacks \"%s\"", site.file, site.line, text, words);
}

void check_number(struct site site, uint64_t got, uint64_t wanted) {
    if (got != wanted)
        cr_expect_fail("%s:%d: %s is %lu, not %lu", site.file, site.line, site.text, got, wanted);
}

void settle_results(void) {
    arrives(0, 0); /* no completion has this tag, so it files them all */
    expect_number(arrivals, last_tag);
    arrivals = last_tag = 0;
}
