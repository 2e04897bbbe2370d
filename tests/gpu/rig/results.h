/* The account of completions: each accepted request must get exactly one. Test's thread only. */
#ifndef GPU_RIG_RESULTS_H
#define GPU_RIG_RESULTS_H

#include <understudy/job.h>

#include "support/fixture.h"

enum { TAGS = 4096 };

/* A completion's copy. */
struct result {
    size_t place; /* in the order of arrival, from 1 */
    ust_actor from;
    ust_outcome outcome;
    ust_status status;
    uint64_t generation;
    uint32_t attempts;
    int32_t driver_error;
    char driver_name[64], kernel[64], detail[1024];
    ust_blame blame;
    uint32_t failed_step;
    ust_duration card_time;
    ust_fault fault; /* zeroed if there is none; its strings are the two below */
    char file[128], text[128];
};

/* The fixture's inbox, with a tag that is now owed a completion. */
ust_address fresh_address(void);
uint64_t latest_tag(void);
/* The latest tag's request was refused, so it is owed none. */
void withdraw_tag(void);
ust_address address_of(uint64_t tag);
/* For a request that must be refused: a completion here fails the test. */
#define NEVER address_of(0)

const struct result *await(uint64_t tag);
bool has_completed(uint64_t tag);

/* Waits for the completion, and leaves the test unless it has this outcome and status. */
const struct result *check_result(struct site site, uint64_t tag, ust_outcome outcome,
                                  ust_status status);
#define assert_result(tag, outcome, status) check_result(SITE(#tag), (tag), (outcome), (status))
#define assert_done(tag) check_result(SITE(#tag), (tag), UST_DONE, UST_OK)

#define expect_words(text, words) check_words(SITE(#text), (text), (words))
void check_words(struct site site, const char *text, const char *words);
#define expect_number(got, wanted) check_number(SITE(#got), (uint64_t)(got), (uint64_t)(wanted))
void check_number(struct site site, uint64_t got, uint64_t wanted);

/* Once nothing more can come: checks that no completion is missing, and starts a new account. */
void settle_results(void);

#endif
