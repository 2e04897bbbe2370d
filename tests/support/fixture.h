/* A system for a test, with an inbox, and a record of its log and dead letters. Each test is a
 * process, so there is one fixture:
 *     TestSuite(name, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT); */
#ifndef SUPPORT_FIXTURE_H
#define SUPPORT_FIXTURE_H

#include <understudy/inbox.h>
#include <understudy/supervisor.h>

#include "support/census.h"
#include "support/check.h"

/* NULL while no fixture runs. */
extern ust_system *sys;
extern ust_inbox *inbox;

/* With two threads. */
void fixture_start(void);
/* Stops the fixture that runs, if any, and starts one with these options. The fixture supplies
 * `log`, which first calls one that is given, and, unless it is given, `dead_letter`; `log_level`
 * defaults to UST_LOG_INFO. */
void fixture_start_with(const ust_system_options *options);
/* Destroys the system, and fails the test if a message has leaked. The record stays readable. May
 * be repeated. Criterion ignores assertions that fail in .fini, so a test whose actors assert as
 * they stop calls this itself. */
void fixture_stop(void);

/* The inbox's next message. Leaves the test if none comes. */
const ust_message *next_message(void);

/* How many of the lines logged so far contain `words`. Any thread. */
size_t logged(const char *words);

struct dead_letter {
    ust_actor to;
    uint32_t type;
    ust_status status;
    uint64_t tag;
    size_t size;
    uint64_t head; /* the payload's first bytes, padded with zeroes */
};

enum { DEAD_LETTERS_KEPT = 256 };

/* All are counted, and the first DEAD_LETTERS_KEPT are kept. Any thread. */
size_t dead_letter_count(void);
/* Waits for it. */
struct dead_letter dead_letter_at(size_t index);

#endif
