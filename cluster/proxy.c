/* The local actor that stands for a remote one. It hands its mail to the I/O thread, which answers
 * the requests. One that is for a single actor also asks the I/O thread, again and again, for that
 * actor's next heartbeat: the timeout of that request is the silence. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "cluster/node.h"

enum { TAG_CONTACT, TAG_SIGHTING, TAG_CHANGE, TAG_WATCHER, SMALL_POST = 1024 };

#define TELL_AGAIN UST_MS(10)

struct proxy {
    ust_actor node;
    struct contact contact;
    struct target target;
    uint32_t attempts;
    ust_duration attempt_timeout;
    ust_actor watcher;
    uint64_t digest; /* of the servers, as the watcher was last told; 0 at first */
    /* Until it is ready, one for a single actor stashes its mail. One for a service has all that
     * it needs but the contact, so it keeps posts, which can be sent even if it is stopped first.
     */
    bool ready;
    struct post **early;
    size_t early_count, early_room;
};

static ust_status start(ust_system *system, void *state) {
    const struct proxy *proxy = state;
    ust_status status = ust_monitor(system, proxy->node, 0, NULL);
    return status
               ? status
               : ust_ask(system, proxy->node, ASK_CONTACT, NULL, 0, UST_FOREVER, TAG_CONTACT, NULL);
}

static ust_status keep(struct proxy *proxy, struct post *post) {
    if (proxy->early_count == proxy->early_room) {
        size_t room = MAX(2 * proxy->early_room, 16);
        struct post **early = reallocarray(proxy->early, room, sizeof(struct post *));
        if (!early) {
            free(post);
            return UST_E_NO_MEMORY;
        }
        proxy->early = early;
        proxy->early_room = room;
    }
    proxy->early[proxy->early_count++] = post;
    return UST_OK;
}

static void report(ust_system *system, const struct proxy *proxy, ust_request request, size_t size,
                   ust_status status) {
    if (status && request.system)
        ust_reply(system, request, status, NULL, 0);
    else if (status && status != UST_E_DEAD)
        ust_log(system, UST_LOG_WARNING, "a message of %zu bytes for %s was dropped: %s", size,
                proxy->target.name, ust_status_name(status));
}

static void send_early(ust_system *system, struct proxy *proxy, ust_actor to, uint32_t type) {
    for (size_t i = 0; i < proxy->early_count; i++) {
        struct post *post = proxy->early[i];
        ust_status status = ust_send_owned(system, to, type, post, sizeof *post + post->size, free);
        if (status) {
            report(system, proxy, post->request, post->size, status);
            free(post);
        }
    }
    free(proxy->early);
    proxy->early = NULL;
    proxy->early_count = proxy->early_room = 0;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    struct proxy *proxy = state;
    (void)reason;
    send_early(system, proxy, proxy->node, MSG_EARLY_POST);
}

static ust_status forward(ust_system *system, struct proxy *proxy, const ust_message *message) {
    _Alignas(struct post) unsigned char small[SMALL_POST];
    size_t size = sizeof(struct post) + message->size;
    struct post *post = proxy->ready && size <= sizeof small ? (struct post *)small : NULL;
    if (message->size > UST_MAX_COPY - sizeof *post)
        return UST_E_LIMIT;
    if (!post && !(post = malloc(size)))
        return UST_E_NO_MEMORY;
    *post = (struct post){.target = proxy->target,
                          .type = message->type,
                          .attempts = proxy->attempts,
                          .request = message->request,
                          .made_at = message->request.system ? 0 : ust_now(),
                          .deadline = message->deadline,
                          .attempt_timeout = proxy->attempt_timeout,
                          .size = message->size};
    if (message->size)
        memcpy(post->payload, message->data, message->size);
    if (!proxy->ready)
        return keep(proxy, post);
    ust_status status = ust_send(system, proxy->contact.outbox, COMMAND_POST, post, size);
    if (size > sizeof small)
        free(post);
    return status;
}

/* The stop request gives it a reason without logging that as a failure of its own. */
static ust_status end(ust_system *system, struct proxy *proxy, ust_status reason) {
    proxy->ready = false;
    return ust_stop(system, ust_self(system), reason) ? reason : UST_OK;
}

/* A little less than the silence, which thus also covers the time that the last heartbeat took. */
static ust_status watch(ust_system *system, struct proxy *proxy) {
    ust_duration silence = proxy->contact.silence;
    ust_status status =
        ust_ask(system, proxy->contact.io, COMMAND_WATCH, &proxy->target, sizeof proxy->target,
                silence - silence / BEATS_PER_SILENCE / 2, TAG_SIGHTING, NULL);
    return status ? end(system, proxy, status == UST_E_DEAD ? UST_E_SHUTDOWN : status) : UST_OK;
}

/* The I/O thread answers `request`. With no `room`, that is when the servers have changed. */
static ust_status list(ust_system *system, const struct proxy *proxy, ust_request request,
                       size_t room) {
    struct list_command command = {.request = request, .room = room, .known = proxy->digest};
    memcpy(command.name, proxy->target.name, sizeof command.name);
    return room ? ust_send(system, proxy->contact.io, COMMAND_LIST, &command, sizeof command)
                : ust_ask(system, proxy->contact.io, COMMAND_LIST, &command, sizeof command,
                          UST_FOREVER, TAG_CHANGE, NULL);
}

static ust_status await_change(ust_system *system, struct proxy *proxy) {
    ust_status status = list(system, proxy, (ust_request){0}, 0);
    return status ? end(system, proxy, status == UST_E_DEAD ? UST_E_SHUTDOWN : status) : UST_OK;
}

/* A watcher that has no room is told later, and one that has ended is told no more. */
static ust_status tell_watcher(ust_system *system, struct proxy *proxy) {
    ust_actor self = ust_self(system);
    ust_status status = ust_send(system, proxy->watcher, UST_MSG_SERVERS, &self, sizeof self);
    if (status == UST_E_FULL || status == UST_E_OVERLOADED || status == UST_E_NO_MEMORY)
        return ust_after(system, TELL_AGAIN, TAG_WATCHER, NULL);
    return status ? UST_OK : await_change(system, proxy);
}

static void on_question(ust_system *system, const struct proxy *proxy,
                        const ust_message *question) {
    size_t room = options_room_asked(question->data, question->size);
    ust_status status = UST_E_INVALID;
    if (room && !proxy->target.node[0])
        status = proxy->ready ? list(system, proxy, question->request, room) : ust_stash(system);
    report(system, proxy, question->request, question->size, status);
}

static ust_status on_reply(ust_system *system, struct proxy *proxy, const ust_message *reply) {
    const struct sighting *sighting = reply->data;
    if (reply->status)
        return end(system, proxy,
                   reply->status == UST_E_TIMEOUT ? UST_E_UNREACHABLE
                   : reply->status == UST_E_DEAD  ? UST_E_SHUTDOWN
                                                  : reply->status);
    if (reply->tag == TAG_CHANGE) {
        memcpy(&proxy->digest, reply->data, sizeof proxy->digest);
        return tell_watcher(system, proxy);
    }
    if (reply->tag == TAG_CONTACT && reply->size != sizeof proxy->contact)
        return UST_E_INVALID;
    if (reply->tag == TAG_CONTACT) {
        memcpy(&proxy->contact, reply->data, sizeof proxy->contact);
        send_early(system, proxy, proxy->contact.outbox, COMMAND_POST);
    } else if (sighting->has_ended) {
        return end(system, proxy, sighting->reason);
    } else {
        proxy->target.incarnation = sighting->incarnation;
        proxy->target.serial = sighting->serial;
    }
    proxy->ready = !proxy->target.node[0] || proxy->target.incarnation;
    if (proxy->ready)
        ust_unstash(system);
    if (proxy->target.node[0])
        return watch(system, proxy);
    return proxy->watcher.system ? await_change(system, proxy) : UST_OK;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct proxy *proxy = state;
    if (message->type == UST_MSG_REPLY)
        return on_reply(system, proxy, message);
    if (message->type == UST_MSG_DOWN)
        return end(system, proxy, UST_E_SHUTDOWN);
    if (message->type == UST_MSG_TIMER)
        return tell_watcher(system, proxy);
    if (message->type == UST_ASK_SERVERS && message->request.system) {
        on_question(system, proxy, message);
        return UST_OK;
    }
    if (message->type >= UST_MSG_RESERVED) /* a completion's pointers are of no use there */
        return UST_OK;
    report(system, proxy, message->request, message->size,
           proxy->ready || !proxy->target.node[0] ? forward(system, proxy, message)
                                                  : ust_stash(system));
    return UST_OK;
}

ust_status ust_node_import(ust_system *system, ust_actor node, const ust_import_options *options,
                           ust_actor *actor) {
    ust_import_options given;
    ust_status status = options_read(&given, sizeof given, options);
    if (status || (status = CHECK_DURATION(&given, attempt_timeout)))
        return status;
    if (!token_is_plain(given.name))
        return refuse(UST_E_INVALID, "name " NOT_A_TOKEN);
    if (given.node && !token_is_plain(given.node))
        return refuse(UST_E_INVALID, "node " NOT_A_TOKEN);
    if (given.max_attempts > MOST_ATTEMPTS)
        return refuse(UST_E_LIMIT, "max_attempts is above 16");
    if (!actor || given.attempt_timeout < 0)
        return refuse(UST_E_INVALID, "the result is NULL, or attempt_timeout is negative");
    if (given.watcher.system && (given.node || given.watcher.system != node.system))
        return refuse(UST_E_INVALID, "watcher is of another system, or is given with node");
    if ((status = ust_send(system, node, ASK_CONTACT, NULL, 0))) /* whether it is alive */
        return status;
    struct proxy proxy = {.node = node,
                          .attempts = MAX(given.max_attempts, 1),
                          .attempt_timeout = given.attempt_timeout,
                          .watcher = given.watcher};
    stpcpy(proxy.target.name, given.name);
    stpcpy(proxy.target.node, given.node ? given.node : "");
    return ust_spawn(system,
                     UST_ACTOR(.start = start, .receive = receive, .stop = stop, .state = &proxy,
                               .state_size = sizeof proxy),
                     actor);
}
