/* The pool's actor, and the steps that all calls share. It is a system actor
 * (actor/lifecycle/child.h), so that it can go on passing completions after it is told to stop. */
#include "actor/api/spawn.h"
#include "base/clock.h"
#include "gpu/failure.h"
#include "services/device_pool/pool.h"

/* No message says that a lost worker's jobs are back in its device's queue, or that it has room. */
#define TICK UST_MS(1)

static void advance(ust_device_pool *pool) {
    do {
        bool changed = pool->changed;
        pool->changed = false;
        if (changed && pool->phase == POOL_OPEN)
            making_catch_up(pool);
        placement_advance(pool, changed);
    } while (pool->changed || !list_empty(&pool->runnable));
    for (struct task *task;
         (task = OWNER(pool->accepted.first, struct task, accepted)) && task->kind == TASK_MARKER;)
        task_end(pool, task);
}

static bool needs_tick(const ust_device_pool *pool) {
    return !pool->ticking && pool->phase != POOL_CLOSED &&
           (pool->retries || pool->phase != POOL_OPEN || members_have_stranded(pool));
}

static void nudge(ust_device_pool *pool) {
    if (pool->nudged)
        return;
    pool->nudged = true;
    envelope_embed(&pool->nudge, MSG_POOL_NUDGE, NULL);
    message_post(pool->system, pool->actor.id, &pool->nudge.header);
}

ust_status device_pool_visit(ust_device_pool *pool) {
    if (!pool)
        return refuse(UST_E_INVALID, "the pool is NULL");
    pthread_mutex_lock(&pool->lock);
    return UST_OK;
}

ust_status device_pool_enter(ust_device_pool *pool, ust_address address) {
    ust_status status = device_pool_visit(pool);
    if (status)
        return status;
    members_look(pool);
    advance(pool);
    if (pool->phase != POOL_OPEN)
        status = refuse_plainly(UST_E_SHUTDOWN);
    else if (address.actor.system)
        status = address_check(pool->system, address);
    return status ? device_pool_leave(pool, status) : UST_OK;
}

ust_status device_pool_leave(ust_device_pool *pool, ust_status status) {
    advance(pool);
    if (needs_tick(pool))
        nudge(pool);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

/* What fails for want of memory is tried again at the next tick. */
static void close_members(ust_device_pool *pool, bool kills) {
    EACH_MEMBER (i, pool, ~pool->dead) {
        ust_actor actor = ust_device_actor(pool->members[i].device);
        member_set bit = member_bit(i);
        if (!(pool->watched & bit) && !ust_monitor(pool->system, actor, i, NULL))
            pool->watched |= bit;
        if (kills && !(pool->killed & bit) && !ust_kill(pool->system, actor))
            pool->killed |= bit;
        if (!(pool->stopped & bit) && !ust_stop(pool->system, actor, UST_OK))
            pool->stopped |= bit;
    }
}

static void tend_closing(ust_device_pool *pool) {
    bool skips_mail = actor_word(this_thread->actor) & ACTOR_SKIPS_MAIL;
    bool overdue = skips_mail || clock_now() >= pool->drain_until;
    bool idle = list_empty(&pool->accepted);
    if (overdue || idle)
        pool->phase = POOL_CLOSING;
    if (pool->phase == POOL_CLOSING)
        close_members(pool, skips_mail || (overdue && !idle));
    if (idle && pool->dead == pool->everyone)
        pool->phase = POOL_CLOSED;
}

static void review(ust_device_pool *pool) {
    members_look(pool);
    members_take_back(pool);
    pool->changed |= pool->retries;
    pool->retries = false;
}

static void take_in(ust_device_pool *pool, const ust_message *message) {
    switch (message->type) {
    case UST_MSG_COMPLETION:
        task_on_answer(pool, message->tag, message->data);
        return;
    case MSG_POOL_NUDGE:
        pool->nudged = false;
        break;
    case UST_MSG_TIMER:
        pool->ticking = false;
        break;
    case UST_MSG_DEVICE: /* it may have been revived since, with no look in between */
        if (((const ust_device_info *)message->data)->health == UST_HEALTH_FAILED)
            members_reconsider(pool);
        break;
    case UST_MSG_DOWN:
        pool->dead |= member_bit((uint32_t)message->tag);
        break;
    case MSG_STOP:
        if (pool->phase == POOL_OPEN) {
            pool->phase = POOL_DRAINING;
            pool->drain_until = clock_deadline(pool->shutdown_timeout);
        }
        break;
    default:
        if (message->request.system)
            ust_reply(pool->system, message->request, UST_E_INVALID, NULL, 0);
    }
    review(pool);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    ust_device_pool *pool = state;
    pthread_mutex_lock(&pool->lock);
    take_in(pool, message);
    advance(pool);
    if (pool->phase != POOL_OPEN)
        tend_closing(pool);
    if (needs_tick(pool))
        pool->ticking = ust_after(system, TICK, 0, NULL) == UST_OK;
    return device_pool_leave(pool, pool->phase == POOL_CLOSED ? UST_EXIT : UST_OK);
}

ust_status device_pool_spawn(ust_device_pool *pool) {
    return actor_spawn(pool->system, UST_ACTOR(.receive = receive, .state = pool), ACTOR_SYSTEM,
                       &pool->actor);
}
