#include "cluster/replies.h"

#include <stdlib.h>
#include <string.h>

#include "cluster/calls.h"
#include "cluster/heartbeats.h"
#include "cluster/traffic.h"

/* The number is the subject's, or if that is 0, the envelope's. Returns whether it is well formed.
 */
static bool take_reply(struct node_state *node, uint64_t number, const void *bytes, size_t size) {
    struct envelope reply;
    if (!envelope_read(bytes, size, &reply) || reply.kind != KIND_REPLY ||
        (!number && !reply.call)) {
        traffic_drop(node, DROP_MALFORMED, "a request that awaits its reply");
        return false;
    }
    node_add(node, VALUE_RECEIVED, 1);
    calls_conclude(node, number ? number : reply.call, &reply);
    return true;
}

void replies_on_message(struct node_state *node, natsMsg *message) {
    const char *bytes = natsMsg_GetData(message);
    size_t left = (size_t)natsMsg_GetDataLength(message);
    do {
        size_t size = envelope_extent(bytes, left);
        if (!take_reply(node, 0, bytes, size))
            return;
        bytes += size;
        left -= size;
    } while (left);
}

/* What cannot be passed on is lost, like any message, and its request times out. */
void replies_relay(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                   void *node) {
    (void)connection, (void)subscription;
    const struct node_state *self = node;
    size_t size = (size_t)natsMsg_GetDataLength(message);
    ust_status refusal = natsMsg_IsNoResponders(message) ? UST_E_UNREACHABLE : UST_OK;
    if (size > UST_MAX_COPY - sizeof(struct relayed)) {
        refusal = UST_E_LIMIT;
        size = 0;
    }
    struct relayed *relayed = malloc(sizeof *relayed + size);
    if (relayed) {
        const char *token = subject_tail(self, message, "reply");
        *relayed = (struct relayed){.refusal = refusal, .size = size};
        if (token && *token == '-')
            relayed->peer = strtoull(token + 1, NULL, 16);
        else if (token)
            relayed->call = strtoull(token, NULL, 16);
        relayed->is_joined = relayed->call && token && *token == '+';
        if (size)
            memcpy(relayed->bytes, natsMsg_GetData(message), size);
        ust_send(self->system, self->contact.io, COMMAND_REPLY, relayed, sizeof *relayed + size);
    }
    free(relayed);
    natsMsg_Destroy(message);
}

void replies_on_relayed(struct node_state *node, const struct relayed *relayed) {
    if (relayed->peer)
        heartbeats_on_response(node, relayed->peer, relayed->refusal != UST_E_UNREACHABLE);
    else if (relayed->refusal == UST_E_UNREACHABLE && relayed->is_joined)
        calls_on_unreached(node, relayed->call);
    else if (relayed->refusal)
        calls_conclude(node, relayed->call, &(struct envelope){.code = relayed->refusal});
    else
        take_reply(node, relayed->call, relayed->bytes, relayed->size);
}
