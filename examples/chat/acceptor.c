/* The acceptor listens for as long as an incarnation lasts, and gives each client a session. */
#include <arpa/inet.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "chat.h"

#define PAUSE UST_MS(100)

static ust_status start(ust_system *system, void *state) {
    struct acceptor *self = state;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(self->port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = self->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool failed = fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
                  bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN) ||
                  getsockname(fd, (struct sockaddr *)&address, &size);
    self->error = failed ? errno : 0;
    self->port = ntohs(address.sin_port);
    ust_status status = failed ? UST_E_OS : ust_watch_fd(system, fd, UST_FD_READ, 0, NULL);
    if (status && fd >= 0) /* no stop hook follows a failed start */
        close(fd);
    return status;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system, (void)reason;
    close(((struct acceptor *)state)->listener);
}

/* Out of descriptors, the listener stays readable. Awaiting a timer is how an actor sleeps. */
static ust_status rest(ust_system *system) {
    ust_ticket timer;
    ust_status status = ust_after(system, PAUSE, 0, &timer);
    return status ? status : ust_await(system, timer);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct acceptor *self = state;
    if (message->type == SIGNAL)
        return UST_EXIT;
    if (message->type != UST_MSG_FD)
        return UST_OK;
    int fd = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN ? UST_OK : rest(system);
    if (session_spawn(system, &self->server, fd, ++self->clients))
        close(fd);
    return UST_OK;
}

ust_actor_options acceptor_options(struct acceptor *self) {
    return (ust_actor_options)UST_INIT(ust_actor_options, .name = "acceptor", .receive = receive,
                                       .state = self, .start = start, .stop = stop);
}
