/* The epoll set, and the descriptors that tickets watch. */
#include "actor/ticket/reactor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "actor/ticket/ticket.h"
#include "base/clock.h"
#include "base/fd.h"

enum { EVENT_BATCH = 64, WAKEUP = 0 /* no ticket has this id */ };

void reactor_wake_by(ust_system *system, ust_duration deadline) {
    /* The shard's lock puts this after the thread's store, unless the thread saw the timer. */
    if (deadline < atomic_load(&system->reactor.wakes_at))
        eventfd_write(system->reactor.wakeup, 1);
}

static void fire_fd(ust_system *system, const struct epoll_event *event) {
    struct envelope *envelope = ticket_try_fire(system, event->data.u64);
    if (!envelope)
        return;
    ((ust_fd_event *)envelope->data)->events =
        (event->events & EPOLLIN ? UST_FD_READ : 0) |
        (event->events & EPOLLOUT ? UST_FD_WRITE : 0) |
        (event->events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR) ? UST_FD_HANGUP : 0);
    envelope_post(system, envelope);
}

void reactor_wait(ust_system *system, ust_duration deadline) {
    struct reactor *reactor = &system->reactor;
    ust_duration left = deadline - clock_now();
    struct timespec timeout = clock_timespec(MAX(left, 0));
    /* epoll's own timeout is in milliseconds. */
    if (ppoll(&(struct pollfd){.fd = reactor->epoll, .events = POLLIN}, 1, &timeout, NULL) <= 0)
        return;
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(reactor->epoll, events, EVENT_BATCH, 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.u64 == WAKEUP)
            eventfd_read(reactor->wakeup, &(eventfd_t){0});
        else
            fire_fd(system, &events[i]);
    }
}

void reactor_init(struct reactor *reactor) {
    reactor->epoll = reactor->wakeup = -1;
    for (size_t i = 0; i < TIMER_SHARDS; i++)
        pthread_mutex_init(&reactor->timers[i].lock, NULL);
}

ust_status reactor_open(ust_system *system) {
    struct reactor *reactor = &system->reactor;
    fd_fill_standard();
    reactor->epoll = epoll_create1(EPOLL_CLOEXEC);
    reactor->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = WAKEUP};
    if (reactor->epoll < 0 || reactor->wakeup < 0 ||
        epoll_ctl(reactor->epoll, EPOLL_CTL_ADD, reactor->wakeup, &event))
        return refuse_no_descriptor();
    return UST_OK;
}

void reactor_stop(ust_system *system) {
    struct reactor *reactor = &system->reactor;
    if (!reactor->joinable)
        return;
    atomic_store(&reactor->stopping, true);
    eventfd_write(reactor->wakeup, 1);
    pthread_join(reactor->thread, NULL);
    reactor->joinable = false;
}

void reactor_destroy(ust_system *system) {
    struct reactor *reactor = &system->reactor;
    fd_close(&reactor->epoll);
    fd_close(&reactor->wakeup);
    for (size_t i = 0; i < TIMER_SHARDS; i++)
        heap_free(&system->heap, reactor->timers[i].heap);
}

/* A half-closed socket stays so, and would keep waking a watch that only waits to write. */
static int control(ust_system *system, int operation, struct ticket *ticket) {
    struct epoll_event event = {.events = EPOLLONESHOT |
                                          (ticket->fd_events != UST_FD_WRITE ? EPOLLRDHUP : 0) |
                                          (ticket->fd_events & UST_FD_READ ? EPOLLIN : 0) |
                                          (ticket->fd_events & UST_FD_WRITE ? EPOLLOUT : 0),
                                .data.u64 = ticket_id(system, ticket)};
    return epoll_ctl(system->reactor.epoll, operation, ticket->fd, &event);
}

void reactor_rearm_fd(ust_system *system, struct ticket *ticket) {
    control(system, EPOLL_CTL_MOD, ticket);
}

void reactor_forget_fd(ust_system *system, struct ticket *ticket) {
    control(system, EPOLL_CTL_DEL, ticket);
    fd_close(&ticket->fd);
}

/* With a duplicate, the user may close the descriptor first, and its number be reused, without this
 * watch's end removing somebody else's. It also lets one file have several watches. */
ust_status reactor_watch_fd(ust_system *system, struct ticket *ticket, int fd) {
    ticket->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (ticket->fd < 0)
        return errno == EBADF ? refuse(UST_E_INVALID, "fd is not open") : refuse_no_descriptor();
    if (control(system, EPOLL_CTL_ADD, ticket) == 0)
        return UST_OK;
    return errno == EPERM ? refuse(UST_E_INVALID, "fd is a file that cannot be polled")
                          : refuse(UST_E_OS, "epoll refused the descriptor");
}
