#include "cluster/retry.h"

#include "base/random.h"

#define FIRST_BACKOFF UST_MS(40)
#define LONGEST_BACKOFF UST_SECONDS(1)
/* A call with attempts to spare uses none for so long after a connection is lost, nor for the
 * second time after it is back, while its servers come back too. */
#define SHORT_OUTAGE UST_SECONDS(10)
#define RETURN_OF_SERVERS UST_SECONDS(2)
/* The budget of a name's retries under overload. */
#define RETRIES_PER_CALL 0.1
#define RETRIES_PER_SECOND 10.0
#define MOST_RETRIES 100.0

/* From half of it to all, so that calls which failed together do not come back together. */
static ust_duration jitter(struct node_state *node, ust_duration time) {
    return time / 2 + (ust_duration)(random_next(&node->random) % (uint64_t)(time / 2 + 1));
}

bool retry_is_left(const struct node_state *node, const struct call *call) {
    return call->made < call->post->attempts && node->now < call->post->deadline;
}

bool retry_spend(struct node_state *node, struct call *call) {
    struct service *service = call->service;
    double earned = (double)(node->now - service->retries_at) / 1e9 * RETRIES_PER_SECOND;
    service->retries = MIN(service->retries + earned, MOST_RETRIES);
    service->retries_at = node->now;
    if (service->retries < 1) {
        node_add(node, VALUE_RETRIES_DENIED, 1);
        return false;
    }
    service->retries--;
    return call->has_paid = true;
}

ust_duration retry_backoff(struct node_state *node, const struct call *call) {
    const struct post *post = call->post;
    struct server *server;
    uint32_t turns = MIN(call->made + call->denied, post->attempts);
    ust_duration share = (post->deadline - node->now) / (post->attempts - turns + 1);
    ust_duration pause = MIN(FIRST_BACKOFF << (turns - 1), MIN(share, LONGEST_BACKOFF));
    if (!post->target.incarnation && node_is_up(node) &&
        placement_choose(node, call->service, call->attempts, call->made, &server) == ROUTE_FRESH)
        pause = call->refusal ? pause / 4 : 0;
    return jitter(node, pause);
}

ust_duration retry_pause_in_outage(struct node_state *node) {
    return jitter(node, FIRST_BACKOFF);
}

void retry_earn(struct call *call) {
    call->service->retries += RETRIES_PER_CALL;
}

bool retry_is_after_outage(const struct node_state *node) {
    return node->session.lost_at && node->now - node->session.connected_at < RETURN_OF_SERVERS;
}

/* The last eighth of its time is for its attempts, so that it ends with the cause. */
bool retry_waits_out_outage(const struct node_state *node, const struct call *call) {
    const struct session *session = &node->session;
    ust_duration deadline = call->post->deadline;
    if (call->post->attempts == 1 || node->now >= deadline - (deadline - call->began_at) / 8)
        return false;
    if (!node_value(node, VALUE_CONNECTED))
        return node->now - session->lost_at < SHORT_OUTAGE;
    ust_duration missing_at = call->service->missing_at;
    return !node_is_up(node) || retry_is_after_outage(node) ||
           (missing_at && node->now - missing_at < RETURN_OF_SERVERS);
}

/* To leave a sick server needs no budget. One that has gone on answering, while the service sheds,
 * is only busy, and would do the work as well as the next. */
bool retry_may_pass_over(struct node_state *node, struct call *call) {
    const struct attempt *attempt = &call->attempts[call->made - 1];
    const struct server *server = attempt->server;
    if (server && server_is_sick(server))
        return true;
    ust_duration lately = attempt->sent_at + (node->now - attempt->sent_at) / 2;
    if (server && server->others_at > lately && call->service->shed_at > lately) {
        node_add(node, VALUE_RETRIES_DENIED, 1);
        return false;
    }
    return retry_spend(node, call);
}
