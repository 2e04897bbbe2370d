/* Passing a child record's two envelopes. */
#include "actor/lifecycle/child.h"

void child_send_command(ust_system *system, struct child_record *record,
                        enum child_command command) {
    record->command = command;
    envelope_embed(&record->command_message, MSG_COMMAND, record);
    message_post(system, record->id, &record->command_message.header);
}

void child_orphan(ust_system *system, struct child_record *record) {
    record->parent = 0;
    child_send_command(system, record, COMMAND_RETIRE);
}

void child_report(ust_system *system, struct child_record *record, ust_status reason,
                  bool resumable) {
    record->resumable = resumable;
    envelope_embed(&record->report_message, MSG_REPORT, record);
    record->report_message.status = reason;
    message_post(system, record->parent, &record->report_message.header);
}

void child_done(ust_system *system, struct child_record *record) {
    if (!record->parent) {
        heap_free(&system->heap, record);
        return;
    }
    envelope_embed(&record->command_message, MSG_DONE, record);
    message_post(system, record->parent, &record->command_message.header);
}

void child_end_skipping(ust_system *system, const struct child_record *record) {
    _Atomic uint64_t *place = word_at(system, record->id);
    uint64_t word = atomic_load(place);
    while ((word & (ACTOR_SKIPS_MAIL | ACTOR_KILL_PENDING)) == ACTOR_SKIPS_MAIL)
        if (atomic_compare_exchange_weak(place, &word, word & ~(uint64_t)ACTOR_SKIPS_MAIL))
            return;
}
