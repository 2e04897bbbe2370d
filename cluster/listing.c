#include "cluster/listing.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/status.h"
#include "cluster/placement.h"

struct watcher {
    struct node node;
    struct service *service;
    ust_request request;
    uint64_t known;
};

static ust_server_state state_of(const struct server *server) {
    if (!server->offer.serving && !server->offer.sick)
        return UST_SERVER_PAUSED;
    return server_is_sick(server) ? UST_SERVER_SICK : UST_SERVER_SERVING;
}

/* The same in any order, and never 0. */
static uint64_t digest_of(const struct service *service) {
    uint64_t digest = 0;
    for (size_t i = 0; i < service->count; i++) {
        const struct server *server = service->servers[i];
        if (peer_is_present(server->peer))
            digest += random_mix(random_mix(server->peer->incarnation) + state_of(server));
    }
    return digest | 1;
}

static ust_status list(const struct node_state *node, const struct service *service,
                       const struct list_command *command) {
    char *all = calloc(service->count + 1, command->room);
    size_t size = 0;
    if (!all)
        return UST_E_NO_MEMORY;
    for (size_t i = 0; i < service->count; i++) {
        const struct server *server = service->servers[i];
        ust_server_info info;
        if (!peer_is_present(server->peer))
            continue;
        memset(&info, 0, sizeof info);
        info.state = state_of(server);
        info.incarnation = server->peer->incarnation;
        stpcpy(info.node, server->peer->name);
        options_fit(all + size, command->room, &info, sizeof info);
        size += command->room;
    }
    ust_status status = ust_reply(node->system, command->request, UST_OK, all, size);
    free(all);
    return status;
}

static ust_status watch(struct node_state *node, struct service *service,
                        const struct list_command *command) {
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher)
        return UST_E_NO_MEMORY;
    *watcher =
        (struct watcher){.service = service, .request = command->request, .known = command->known};
    list_append(&node->placement.watchers, &watcher->node);
    service->users++;
    node->placement.has_news = true;
    return UST_OK;
}

void listing_obey(struct node_state *node, const ust_message *message) {
    struct list_command command = *(const struct list_command *)message->data;
    struct service *service = placement_service(node, command.name);
    ust_status status = UST_E_NO_MEMORY;
    if (!command.room)
        command.request = message->request;
    if (service)
        status = command.room ? list(node, service, &command) : watch(node, service, &command);
    if (status)
        ust_reply(node->system, command.request, status, NULL, 0);
}

static void drop(struct node_state *node, struct watcher *watcher) {
    watcher->service->users--;
    watcher->service->used_at = node->now;
    list_remove(&node->placement.watchers, &watcher->node);
    free(watcher);
}

void listing_review(struct node_state *node) {
    node->placement.has_news = false;
    LIST_EACH (watcher, &node->placement.watchers, struct watcher, node) {
        uint64_t digest = digest_of(watcher->service);
        if (digest != watcher->known)
            ust_reply(node->system, watcher->request, UST_OK, &digest, sizeof digest);
        if (!ust_request_is_pending(node->system, watcher->request))
            drop(node, watcher);
    }
}

void listing_close(struct node_state *node) {
    LIST_EACH (watcher, &node->placement.watchers, struct watcher, node) {
        ust_reply(node->system, watcher->request, UST_E_SHUTDOWN, NULL, 0);
        drop(node, watcher);
    }
}
