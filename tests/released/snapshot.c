/* snapshot json|prometheus: prints a snapshot that has something of every kind. */
#include <stdio.h>
#include <string.h>

#include <understudy/understudy.h>

static ust_status fail_when_told(ust_system *system, void *state, const ust_message *message) {
    return message->request.system ? ust_reply(system, message->request, UST_OK, NULL, 0)
                                   : UST_E_FAILED;
}

int main(int argc, char **argv) {
    ust_format format = strcmp(argv[argc - 1], "json") ? UST_FORMAT_PROMETHEUS : UST_FORMAT_JSON;
    ust_system *system = NULL;
    ust_snapshot *snapshot = NULL;
    ust_actor supervisor, actor;
    ust_device *device;
    ust_buffer_pool pool;
    const char *text;
    bool failed =
        ust_system_create(UST_SYSTEM(.count_mail = true, .log_level = UST_LOG_OFF), &system) ||
        ust_supervisor_spawn(system, NULL, &supervisor) ||
        ust_spawn(system,
                  UST_ACTOR(.receive = fail_when_told, .name = "a", .supervisor = supervisor),
                  &actor) ||
        ust_send(system, actor, 0, NULL, 0) ||
        ust_ask_wait(system, actor, 0, NULL, 0, UST_SECONDS(20), NULL, NULL) ||
        ust_device_open(system, UST_DEVICE(.backend = UST_BACKEND_HOST), &device, NULL, 0) ||
        ust_buffer_pool_create(device, UST_BUFFER_POOL(.count = 1, .size = 1), UST_NOWHERE,
                               &pool) ||
        ust_snapshot_take(system, &snapshot) ||
        ust_snapshot_format(snapshot, format, &text, NULL) || fputs(text, stdout) == EOF;
    ust_snapshot_free(snapshot);
    return ust_system_destroy(system) || failed;
}
