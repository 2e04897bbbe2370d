/* Payloads are mostly small, and now and then of any size class, or moved. */
#include "mail.h"

#include <stdlib.h>
#include <string.h>

#include "bench/simulator/simulator.h"
#include "traffic.h"

enum { LARGEST = 8192 };

static size_t write_payload(unsigned char *payload, struct header header) {
    size_t size = sizeof header + (one_in(16) ? below((LARGEST - sizeof header) >> below(8)) : 0);
    memset(payload, (unsigned char)header.id, size);
    memcpy(payload, &header, sizeof header);
    return size;
}

struct header mail_read(const ust_message *message) {
    struct header header;
    if (message->size < sizeof header)
        sim_fail("damaged: a message of type %u has %zu bytes", message->type, message->size);
    memcpy(&header, message->data, sizeof header);
    for (size_t i = sizeof header; i < message->size; i++)
        if (((const unsigned char *)message->data)[i] != (unsigned char)header.id)
            sim_fail("damaged: byte %zu of message %u", i, header.id);
    return header;
}

static bool conclude(struct entry *entry, ust_status status) {
    const struct agent *to = entry->to;
    bool expected = !status || (status == UST_E_DEAD && to->ended) ||
                    (status == UST_E_FULL && to->capacity) ||
                    (status == UST_E_STALE && entry->kind == ENTRY_ANSWER) ||
                    (status == UST_E_SHUTDOWN && traffic.closing);
    if (!expected)
        sim_fail("refused: number %u, for agent %u: %s", entry->id, to->index, ust_explain(status));
    if (!status && one_in(4))
        ledger_publish(entry);
    return ledger_sent(entry, status);
}

static ust_status send_moved(ust_actor to, uint32_t type, const void *payload, size_t size) {
    void *copy = malloc(size);
    if (!copy)
        sim_fail("no memory for a payload");
    memcpy(copy, payload, size);
    ust_status status = ust_send_owned(traffic.system, to, type, copy, size, free);
    if (status)
        free(copy);
    return status;
}

struct entry *mail_send(struct agent *self, struct agent *to, enum mail_type type,
                        struct header header) {
    struct entry *entry = ledger_open(ENTRY_MESSAGE, self, to);
    unsigned char payload[LARGEST];
    header.id = entry->id;
    size_t size = write_payload(payload, header);
    ust_status status = UST_OK;
    if (one_in(64)) {
        status = send_moved(to->handle, type, payload, size);
    } else if (self->kind == PLAIN_THREAD && to->capacity) {
        status = ust_send_wait(traffic.system, to->handle, type, payload, size, UST_MS(1));
        status = status == UST_E_TIMEOUT ? UST_E_FULL : status;
    } else {
        status = ust_send(traffic.system, to->handle, type, payload, size);
    }
    return conclude(entry, status) ? entry : NULL;
}

/* A short timeout races with the answer. */
struct entry *mail_ask(struct agent *self, ust_inbox *inbox, struct agent *to,
                       enum mail_type type) {
    struct entry *outcome = ledger_open(ENTRY_OUTCOME, to, self);
    struct entry *entry = ledger_open(ENTRY_MESSAGE, self, to);
    unsigned char payload[LARGEST];
    size_t size = write_payload(payload, (struct header){.id = entry->id});
    ust_duration timeout =
        type == IGNORED_QUESTION || one_in(4) ? some_time(UST_US(1), 12) : UST_SECONDS(5);
    outcome->deadline = sim_now() + timeout;
    ust_status status =
        inbox
            ? ust_inbox_ask(inbox, to->handle, type, payload, size, timeout, outcome->id, NULL)
            : ust_ask(traffic.system, to->handle, type, payload, size, timeout, outcome->id, NULL);
    conclude(entry, status);
    return ledger_sent(outcome, status) ? outcome : NULL;
}

void mail_ask_and_wait(struct agent *self, struct agent *to) {
    struct entry *entry = ledger_open(ENTRY_MESSAGE, self, to);
    struct header question = {.id = entry->id}, answer = {0};
    size_t size = sizeof answer;
    ust_status status = ust_ask_wait(traffic.system, to->handle, BLOCKING_QUESTION, &question,
                                     sizeof question, PATIENCE, &answer, &size);
    if (status == UST_E_TIMEOUT)
        ledger_fail_stranded("while a thread waited for an answer");
    if (conclude(entry, status) && answer.id != question.id)
        sim_fail("misdelivered: the answer to %u came for %u", answer.id, question.id);
}

void mail_answer(struct agent *self, const ust_message *question) {
    if (question->type == BLOCKING_QUESTION) {
        ust_reply(traffic.system, question->request, UST_OK, question->data, question->size);
        return;
    }
    struct agent *asker = ledger_entry(mail_read(question).id)->from;
    struct entry *entry = ledger_open(ENTRY_ANSWER, self, asker);
    unsigned char payload[LARGEST];
    size_t size = write_payload(payload, (struct header){.id = entry->id});
    conclude(entry, ust_reply(traffic.system, question->request, UST_OK, payload, size));
}

void mail_receive_outcome(struct agent *self, const ust_message *message) {
    struct entry *outcome = ledger_entry(message->tag);
    ledger_receive(self, outcome);
    if (message->status == UST_OK)
        ledger_receive(self, ledger_entry(mail_read(message).id));
    else if (message->status == UST_E_TIMEOUT ? ust_now() < outcome->deadline
                                              : !outcome->from->killed && !outcome->from->ended)
        sim_fail("early: request %u ended with %s", outcome->id, ust_status_name(message->status));
}

void mail_monitor(struct agent *self, ust_inbox *inbox, struct agent *watched) {
    struct entry *down = ledger_open(ENTRY_DOWN, watched, self);
    watched->watcher = self;
    conclude(down, inbox ? ust_inbox_monitor(inbox, watched->handle, down->id, NULL)
                         : ust_monitor(traffic.system, watched->handle, down->id, NULL));
}

/* The reason names the entry. */
void mail_stop(struct agent *self, struct agent *to) {
    struct entry *entry = ledger_open(ENTRY_STOP, self, to);
    conclude(entry, ust_stop(traffic.system, to->handle, (ust_status)(UST_E_USER + entry->id)));
}
