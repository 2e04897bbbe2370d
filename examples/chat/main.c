/* The chat server from start to end. chat.h has the map. */
#include <signal.h>
#include <string.h>

#include "chat.h"
#include "common/arguments.h"
#include "common/console.h"

static struct server start_services(ust_system *system, ust_actor root) {
    struct server server;
    must(ust_group_spawn(system,
                         UST_GROUP(.name = "room", .supervisor = root, .capacity = 4096,
                                   .gather_timeout = UST_SECONDS(1)),
                         &server.room));

    ust_actor_options names = names_options();
    names.supervisor = root;
    must(ust_spawn(system, &names, &server.names));

    /* A client that sends bad numbers as fast as it can costs one restart a second. */
    ust_actor_options worker = factorer_options();
    must(ust_supervisor_spawn(system,
                              UST_SUPERVISOR(.name = "workers", .supervisor = root,
                                             .max_restarts = 100, .burst_window = UST_SECONDS(1)),
                              &worker.supervisor));
    must(ust_router_spawn(system,
                          UST_ROUTER(.name = "factoring", .supervisor = root, .worker = &worker,
                                     .routing = UST_ROUTE_LEAST_BUSY, .capacity = 256),
                          &server.factoring));

    must(ust_supervisor_spawn(
        system, UST_SUPERVISOR(.name = "sessions", .supervisor = root, .parallel_stop = true),
        &server.sessions));
    return server;
}

int main(int argc, char **argv) {
    if (argc != 2)
        quit(EXIT_BAD_INPUT, "usage: chat PORT, or 0 for any free one");
    struct acceptor listening = {.port = (uint16_t)parse_number("PORT", argv[1], 0, UINT16_MAX)};

    ust_system *system;
    ust_actor root, acceptor;
    ust_inbox *inbox;
    must(ust_system_create(NULL, &system));
    must(ust_supervisor_spawn(system,
                              UST_SUPERVISOR(.name = "root", .strategy = UST_REST_FOR_ONE,
                                             .auto_shutdown = UST_AUTO_SHUTDOWN_ANY),
                              &root));
    must(ust_inbox_open(system, &inbox));
    must(ust_inbox_monitor(inbox, root, 0, NULL));
    listening.server = start_services(system, root);

    ust_actor_options options = acceptor_options(&listening);
    options.supervisor = root;
    options.restart_policy = UST_TRANSIENT;
    options.significant = true;
    options.stopped = true; /* until asked below, so that we learn how its start went */
    must(ust_spawn(system, &options, &acceptor));
    must(ust_signal_relay(system, SIGTERM, acceptor, SIGNAL, NULL));
    must(ust_signal_relay(system, SIGINT, acceptor, SIGNAL, NULL));

    ust_status status = ust_ask_wait(system, root, UST_START_CHILD, &acceptor, sizeof acceptor,
                                     UST_FOREVER, NULL, NULL);
    if (status) {
        remark("cannot listen on port %u: %s", listening.port,
               listening.error ? strerror(listening.error) : ust_explain(status));
    } else {
        printf("listening on 127.0.0.1:%u\n", listening.port);
        fflush(stdout);
        const ust_message *down;
        must(ust_inbox_receive(inbox, UST_FOREVER, &down));
        status = down->status == UST_E_SHUTDOWN ? UST_OK : down->status;
        puts(status ? ust_explain(status) : "stopped");
    }
    ust_system_destroy(system);
    return status != UST_OK;
}
