#include "released/rig.h"

ust_system *sys;
ust_inbox *inbox;

void rig_start(void) {
    assert_ok(ust_system_create(UST_SYSTEM(.threads = 2, .log_level = UST_LOG_OFF), &sys));
    assert_ok(ust_inbox_open(sys, &inbox));
}

void rig_stop(void) {
    ust_system_destroy(sys);
}

const ust_message *next(uint32_t type, ust_status status) {
    const ust_message *message = NULL;
    assert_ok(ust_inbox_receive(inbox, PATIENCE, &message));
    cr_assert_eq(message->type, type);
    assert_status(message->status, status);
    return message;
}
