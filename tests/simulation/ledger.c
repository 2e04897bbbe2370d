/* Vector clocks, whose ticks are the numbers of entries. */
#include "ledger.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "bench/simulator/simulator.h"

enum { MAX_ENTRIES = 1 << 22, MOST_LISTED = 8 };

struct ledger ledger;
static struct entry entries[MAX_ENTRIES];

/* The text lasts until the second call after this. */
static const char *describe(const struct entry *entry) {
    static const char *const kinds[] = {"message", "answer", "stop", "outcome", "down", "timer"};
    static const char *const agents[] = {"actor", "pinned actor", "thread"};
    static char texts[2][160];
    static unsigned turn;
    char *text = texts[turn++ % 2];
    snprintf(text, sizeof texts[0], "%s %u (from %s %u to %s %u, id %#llx, %.3f us ago)",
             kinds[entry->kind], entry->id, agents[entry->from->kind], entry->from->index,
             agents[entry->to->kind], entry->to->index, (unsigned long long)entry->to->handle.id,
             (double)(sim_now() - entry->opened_at) / 1e3);
    return text;
}

struct agent *ledger_add_agent(enum agent_kind kind, const struct agent *parent) {
    if (ledger.agent_count == UNLISTED_AGENT)
        return NULL;
    struct agent *agent = &ledger.agents[ledger.agent_count];
    *agent = (struct agent){.index = ledger.agent_count++, .kind = kind};
    if (parent)
        memcpy(agent->clock, parent->clock, sizeof agent->clock);
    return agent;
}

static void close_entry(struct entry *entry) {
    if (!entry->open)
        sim_fail("twice: %s arrived again, or though it was refused", describe(entry));
    entry->open = false;
    list_remove(&entry->to->due, &entry->node);
    free(entry->clock);
    entry->clock = NULL;
    ledger.open_count--;
    ledger.closed_count++;
}

void ledger_end_agent(struct agent *agent) {
    agent->ended = true;
    LIST_EACH (entry, &agent->due, struct entry, node)
        if (entry->kind != ENTRY_MESSAGE)
            close_entry(entry);
}

struct entry *ledger_entry(uint64_t id) {
    if (id < 1 || id > ledger.entry_count)
        sim_fail("damaged: nobody sent number %#llx", (unsigned long long)id);
    return &entries[id];
}

static bool is_ordered(const struct entry *entry) {
    return entry->kind <= ENTRY_STOP;
}

struct entry *ledger_open(enum entry_kind kind, struct agent *from, struct agent *to) {
    if (++ledger.entry_count == MAX_ENTRIES)
        sim_fail("the ledger is full");
    struct entry *entry = &entries[ledger.entry_count];
    *entry = (struct entry){.id = ledger.entry_count,
                            .kind = kind,
                            .from = from,
                            .to = to,
                            .open = true,
                            .opened_at = sim_now()};
    if (is_ordered(entry)) {
        from->clock[from->index] = entry->id;
        if (!(entry->clock = malloc(sizeof from->clock)))
            sim_fail("no memory for the ledger");
        memcpy(entry->clock, from->clock, sizeof from->clock);
    }
    list_append(&to->due, &entry->node);
    ledger.open_count++;
    if (to->ended && kind != ENTRY_MESSAGE)
        close_entry(entry);
    return entry;
}

/* Between handlers, one more may have left the mailbox without having reached its handler. */
static void check_capacity(const struct agent *agent) {
    uint32_t waiting = 0;
    LIST_EACH (entry, &agent->due, struct entry, node)
        waiting += entry->kind == ENTRY_MESSAGE && entry->accepted;
    if (waiting > agent->capacity + !agent->in_handler)
        sim_fail("over capacity: %u messages wait for actor %u, which has room for %u", waiting,
                 agent->index, agent->capacity);
}

bool ledger_sent(struct entry *entry, ust_status status) {
    if (status && (entry->kind == ENTRY_MESSAGE || !entry->to->ended)) {
        close_entry(entry);
        ledger.closed_count--; /* it is no progress */
    }
    entry->accepted = !status;
    if (!status && entry->to->capacity && !entry->to->killed && !entry->to->ended)
        check_capacity(entry->to);
    return !status;
}

void ledger_publish(struct entry *entry) {
    sim_publish();
    entry->published_at = ledger.entry_count + 1;
}

/* Shared memory orders two sends unless both senders are on the pool. */
static bool follows_by_memory(const struct entry *entry, const struct entry *earlier) {
    return is_ordered(entry) && earlier->published_at && earlier->published_at <= entry->id &&
           (entry->from->kind != POOL_ACTOR || earlier->from->kind != POOL_ACTOR);
}

static void check_order(const struct entry *entry, const uint32_t *clock) {
    LIST_EACH (earlier, &entry->to->due, struct entry, node) {
        if (earlier == entry && is_ordered(entry))
            return;
        if (!is_ordered(earlier))
            continue;
        if (clock[earlier->from->index] >= earlier->id)
            sim_fail("out of order: %s overtook its cause, %s", describe(entry), describe(earlier));
        if (follows_by_memory(entry, earlier))
            sim_fail("out of order: %s overtook %s, which shared memory put first", describe(entry),
                     describe(earlier));
    }
}

void ledger_receive(struct agent *receiver, struct entry *entry) {
    if (entry->to != receiver)
        sim_fail("misdelivered: %s reached agent %u", describe(entry), receiver->index);
    if (entry->kind == ENTRY_DOWN && !entry->from->ended)
        sim_fail("out of order: %s came before the death", describe(entry));
    const uint32_t *clock = entry->kind == ENTRY_DOWN ? entry->from->clock : entry->clock;
    if (clock && entry->open) {
        check_order(entry, clock);
        for (unsigned i = 0; i < MAX_AGENTS; i++)
            receiver->clock[i] = MAX(receiver->clock[i], clock[i]);
    }
    close_entry(entry);
}

void ledger_dead_letter(struct entry *entry) {
    if (!entry->to->killed && !entry->to->ended)
        sim_fail("lost: %s is a dead letter, but its receiver lives", describe(entry));
    close_entry(entry);
}

void ledger_fail_stranded(const char *when) {
    unsigned listed = 0;
    for (uint32_t id = 1; id <= ledger.entry_count && listed < MOST_LISTED; id++)
        if (entries[id].open) {
            fprintf(stderr, "  waiting: %s\n", describe(&entries[id]));
            listed++;
        }
    sim_fail("stranded: %u have not arrived %s", ledger.open_count, when);
}
