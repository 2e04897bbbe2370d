/* Residents live until the shutdown. Visitors are spawned on the way, and soon end. */
#include "traffic.h"

#include "base/compiler.h"
#include "base/random.h"
#include "bench/simulator/simulator.h"
#include "mail.h"
#include "timers.h"
#include "waits.h"

struct traffic traffic;
static const struct entry *latest_timeout; /* a timer, or a request that nobody will answer */

unsigned below(uint64_t bound) {
    return (unsigned)((random_next(&traffic.random) >> 32) * bound >> 32);
}

bool one_in(unsigned count) {
    return count && below(count) == 0;
}

ust_duration some_time(ust_duration least, unsigned doublings) {
    ust_duration span = least << below(doublings);
    return span + below((uint64_t)span);
}

static struct agent *any_resident(void) {
    return &ledger.agents[below(traffic.residents)];
}

/* Of the latest, since the others have ended. */
static struct agent *any_visitor(void) {
    struct agent *agent = &ledger.agents[ledger.agent_count - 1 - below(2)];
    return agent->index >= traffic.residents && agent->kind != PLAIN_THREAD && agent->handle.id
               ? agent
               : NULL;
}

static struct agent *anybody(void) {
    struct agent *agent = one_in(4) ? any_visitor() : &ledger.agents[below(ledger.agent_count)];
    return agent && agent->handle.id && (!agent->ended || one_in(4)) ? agent : any_resident();
}

static void end_visitor(struct agent *self, struct agent *visitor) {
    if (one_in(2)) {
        mail_stop(self, visitor);
    } else if (one_in(4) || !mail_send(self, visitor, LAST_WORD, (struct header){0})) {
        visitor->killed = true;
        ust_kill(traffic.system, visitor->handle);
    }
}

static void host_visitor(struct agent *self, ust_inbox *inbox) {
    struct agent *visitor = traffic_spawn(
        self, (ust_actor_options){.pinned = one_in(12), .capacity = one_in(6) ? 1 + below(4) : 0});
    if (!visitor)
        return;
    if (one_in(2))
        mail_monitor(self, inbox, visitor);
    for (unsigned count = below(4); count--;)
        mail_send(self, visitor, TOKEN,
                  (struct header){.hops = (uint16_t)below(4), .witness = (uint8_t)self->index});
    if (one_in(2))
        mail_ask(self, inbox, visitor, one_in(2) ? QUESTION : IGNORED_QUESTION);
    if (one_in(2))
        sim_compute(some_time(100, 10));
    end_visitor(self, visitor);
}

static void wait_for_anothers_mail(struct agent *self) {
    const struct entry *entry = OWNER(any_resident()->due.last, struct entry, node);
    if (entry && entry->kind == ENTRY_MESSAGE)
        wait_for(self, entry);
}

static void do_extra(struct agent *self, ust_inbox *inbox) {
    struct agent *other = anybody();
    switch (below(inbox ? 8 : 15)) {
    case 0:
    case 1:
    case 2:
        mail_ask(self, inbox, other, QUESTION);
        break;
    case 3:
        latest_timeout = mail_ask(self, inbox, other, IGNORED_QUESTION);
        break;
    case 4:
        for (unsigned count = 1U << below(one_in(8) ? 10 : 5); count--;)
            mail_send(self, inbox ? any_resident() : other, NOTE, (struct header){0});
        break;
    case 5:
        host_visitor(self, inbox);
        break;
    case 6:
        if ((other = any_visitor()) && other != self)
            mail_monitor(self, inbox, other);
        break;
    case 7:
        mail_send(self, other, NOTE, (struct header){0});
        break;
    case 8:
        sim_compute(some_time(UST_US(1), 11));
        break;
    case 9:
        wait_for(self, mail_send(self, other, NOTE, (struct header){0}));
        break;
    case 10:
        wait_for_anothers_mail(self);
        break;
    case 11:
    case 12:
        latest_timeout = timers_start(self);
        break;
    case 13:
        timers_cancel(self);
        break;
    default:
        wait_for(self, latest_timeout);
    }
}

/* The note must reach the witness ahead of those of the token's later holders. */
static void pass_token(struct agent *self, struct header token) {
    const struct phase *phase = &traffic.phase;
    bool free_hop = phase->outlasts_waits && traffic.waiting;
    if (phase->work || free_hop)
        sim_compute(some_time(MAX(phase->work, free_hop ? UST_US(10) : 0), 2));
    if (one_in(phase->notes_one_in) && ledger.agents[token.witness].handle.id)
        mail_send(self, &ledger.agents[token.witness], NOTE, (struct header){0});
    if ((free_hop || token.hops--) && !traffic.closing) {
        unsigned next = token.home + below(phase->circle);
        if (next % traffic.residents == self->index && !one_in(8))
            next = token.home + (next - token.home + 1) % phase->circle;
        struct agent *to = &ledger.agents[next % traffic.residents];
        if (!mail_send(self, one_in(phase->strays_one_in) ? anybody() : to, TOKEN, token))
            mail_send(self, any_resident(), TOKEN, token);
    }
    if (self->kind != PLAIN_THREAD && !free_hop && one_in(phase->extras_one_in))
        do_extra(self, NULL);
}

void traffic_start_token(struct agent *self, unsigned hops) {
    const struct phase *phase = &traffic.phase;
    unsigned home = below(traffic.residents) / phase->circle * phase->circle;
    unsigned witness =
        one_in(2) ? (home + below(phase->circle)) % traffic.residents : anybody()->index;
    mail_send(self, &ledger.agents[home], TOKEN,
              (struct header){.hops = (uint16_t)MIN(hops, UINT16_MAX),
                              .home = (uint8_t)home,
                              .witness = (uint8_t)(phase->one_witness ? 0 : witness)});
}

void traffic_act(struct agent *self, ust_inbox *inbox) {
    if (one_in(8))
        mail_ask_and_wait(self, any_resident());
    else if (one_in(2))
        traffic_start_token(self, below(4));
    else
        do_extra(self, inbox);
}

void traffic_receive(struct agent *self, const ust_message *message) {
    if (message->type == UST_MSG_REPLY) {
        mail_receive_outcome(self, message);
        return;
    }
    if (message->type == UST_MSG_DOWN) {
        ledger_receive(self, ledger_entry(message->tag));
        return;
    }
    if (message->type == UST_MSG_TIMER) {
        timers_receive(self, message);
        return;
    }
    struct header header = mail_read(message);
    ledger_receive(self, ledger_entry(header.id));
    traffic.receiving++;
    if (message->type == TOKEN)
        pass_token(self, header);
    else if (message->type == QUESTION || message->type == BLOCKING_QUESTION)
        mail_answer(self, message);
    traffic.receiving--;
}

void traffic_dead_letter(void *context, ust_actor to, const ust_message *message) {
    (void)context, (void)to;
    if (message->type < UST_MSG_RESERVED)
        ledger_dead_letter(ledger_entry(mail_read(message).id));
}

static void enter(struct agent *self) {
    if (self->in_handler || self->ended)
        sim_fail("two handlers: actor %u runs twice at once, or after its end", self->index);
    self->in_handler = self->started = true;
}

static ust_status start(ust_system *system, void *state) {
    (void)system;
    struct agent *self = state;
    enter(self);
    if (self->index >= traffic.residents && one_in(2))
        mail_send(self, any_resident(), NOTE, (struct header){0});
    self->in_handler = false;
    return UST_OK;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    (void)system;
    struct agent *self = state;
    enter(self);
    traffic_receive(self, message);
    self->in_handler = false;
    return message->type == LAST_WORD ? UST_EXIT : UST_OK;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system;
    struct agent *self = state;
    enter(self);
    if (reason > UST_E_USER)
        ledger_receive(self, ledger_entry(reason - UST_E_USER));
    if (self->watcher && self->watcher->handle.id)
        mail_send(self, self->watcher, NOTE, (struct header){0});
    self->in_handler = false;
    ledger_end_agent(self);
}

static void release(void *state) {
    ledger_end_agent(state);
}

struct agent *traffic_spawn(struct agent *parent, ust_actor_options options) {
    bool pinned = options.pinned || options.pinned_with.id;
    struct agent *agent = ledger_add_agent(pinned ? PINNED_ACTOR : POOL_ACTOR, parent);
    if (!agent)
        return NULL;
    agent->capacity = options.capacity;
    options.struct_size = sizeof options;
    options.state = agent;
    options.start = start;
    options.receive = receive;
    options.stop = stop;
    options.release = release;
    ust_actor handle;
    ust_status status = ust_spawn(traffic.system, &options, &handle);
    if (status == UST_E_SHUTDOWN && traffic.closing) {
        ledger_end_agent(agent);
        return NULL;
    }
    if (status)
        sim_fail("refused: a spawn: %s", ust_explain(status));
    sim_publish(); /* others learn of it through the ledger */
    agent->handle = handle;
    return agent;
}
