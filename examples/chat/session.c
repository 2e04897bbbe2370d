/* One client. A line goes to everybody, unless it is a command:
 *     /nick NAME  take a nickname of letters and digits
 *     /who        list everybody's
 *     /factor N   the prime factors of N; 0 and 1 crash the worker
 *     /crash      fail this session
 *     /quit
 * A client that reads too slowly for its socket's buffer, or sends too long a line, is dropped. */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "chat.h"

#define PATIENCE UST_SECONDS(4)

enum { LONGEST_LINE = 512, LONGEST_OUTPUT = 2 * LONGEST_LINE };
enum { JOINED = SIGNAL + 1 }; /* a tag; every other request has its type for one */

struct session {
    struct server server;
    int fd;
    struct nickname name;
    bool awaits; /* a reply that the next line must not overtake */
    size_t received;
    char input[LONGEST_LINE];
};

__attribute__((format(printf, 2, 3))) static ust_status tell(const struct session *self,
                                                             const char *format, ...) {
    char line[LONGEST_OUTPUT];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return send(self->fd, line, (size_t)size, MSG_NOSIGNAL) == size ? UST_OK : UST_EXIT;
}

static ust_status report(const struct session *self, ust_status status) {
    return status ? tell(self, "! %s\n", ust_explain(status)) : UST_OK;
}

/* ---- From the client ---- */

static ust_status ask_and_await(ust_system *system, struct session *self, ust_actor to,
                                uint32_t type, const void *data, size_t size, uint64_t tag) {
    ust_ticket reply;
    ust_status status = ust_ask(system, to, type, data, size, PATIENCE, tag, &reply);
    if (!status)
        status = ust_await(system, reply);
    self->awaits = !status;
    return status;
}

static ust_status claim(ust_system *system, struct session *self, const char *wanted) {
    struct nickname name = {0};
    size_t size = 0;
    while (isalnum((unsigned char)wanted[size]))
        size++;
    if (!size || wanted[size] || size >= sizeof name.text)
        return ust_refuse(UST_E_INVALID, "a nickname is 1 to 16 letters and digits");
    memcpy(name.text, wanted, size);
    return ask_and_await(system, self, self->server.names, CLAIM, &name, sizeof name, CLAIM);
}

static ust_status factor(ust_system *system, const struct session *self, const char *digits) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || *end || errno)
        return ust_refuse(UST_E_INVALID, "that is not a number below 2^64");
    return ust_ask(system, self->server.factoring, FACTOR, &number, sizeof number, PATIENCE, FACTOR,
                   NULL);
}

static ust_status say(ust_system *system, const struct session *self, const char *words) {
    char line[LONGEST_OUTPUT];
    int size = snprintf(line, sizeof line, "%s: %s", self->name.text, words);
    return ust_send(system, self->server.room, SAID, line, (size_t)size);
}

static const char *after(const char *line, const char *command) {
    return strncmp(line, command, strlen(command)) == 0 ? line + strlen(command) : NULL;
}

static ust_status obey(ust_system *system, struct session *self, const char *line) {
    const char *argument;
    if (strcmp(line, "/quit") == 0)
        return UST_EXIT;
    if (strcmp(line, "/crash") == 0)
        return UST_E_FAILED;
    if (strcmp(line, "/who") == 0) /* not awaited: this session is among those who must answer */
        return report(self, ust_ask(system, self->server.room, WHO, NULL, 0, PATIENCE, WHO, NULL));
    if ((argument = after(line, "/nick ")))
        return report(self, claim(system, self, argument));
    if ((argument = after(line, "/factor ")))
        return report(self, factor(system, self, argument));
    return *line == '/' ? tell(self, "! no such command\n") : report(self, say(system, self, line));
}

/* Nobody's terminal gets another client's control characters. */
static void make_plain(char *line, size_t size) {
    size -= size && line[size - 1] == '\r';
    line[size] = '\0';
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)line[i]))
            line[i] = '?';
}

static ust_status take_lines(ust_system *system, struct session *self) {
    ust_status status = UST_OK;
    while (!status && !self->awaits) {
        const char *end = memchr(self->input, '\n', self->received);
        if (!end && self->received < sizeof self->input)
            break;
        if (!end) {
            tell(self, "! a line may have %d bytes\n", LONGEST_LINE);
            return UST_EXIT;
        }
        size_t size = (size_t)(end - self->input);
        make_plain(self->input, size);
        status = obey(system, self, self->input);
        self->received -= size + 1;
        memmove(self->input, end + 1, self->received);
    }
    return status;
}

static ust_status read_more(ust_system *system, struct session *self) {
    ssize_t got =
        recv(self->fd, self->input + self->received, sizeof self->input - self->received, 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? UST_OK : UST_EXIT;
    self->received += (size_t)got;
    return take_lines(system, self);
}

/* ---- From other actors ---- */

static ust_status list_names(const struct session *self, const ust_message *reply) {
    ust_message answer = UST_INIT(ust_message);
    ust_status status = UST_OK;
    for (size_t i = 0; !status && !ust_group_read_answer(reply->data, reply->size, i, &answer); i++)
        if (!answer.status)
            status = tell(self, "* %s is here\n", ((const struct nickname *)answer.data)->text);
    return status;
}

static ust_status show_reply(struct session *self, const ust_message *reply) {
    if (reply->status) {
        ust_status status = report(self, ust_refuse(reply->status, NULL));
        return reply->tag == JOINED ? UST_EXIT : status;
    }
    if (reply->tag == WHO)
        return list_names(self, reply);
    if (reply->tag == FACTOR)
        return tell(self, "* %.*s\n", (int)reply->size, (const char *)reply->data);
    if (reply->tag == CLAIM)
        self->name = *(const struct nickname *)reply->data;
    return tell(self, "* you are %s\n", self->name.text);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct session *self = state;
    ust_status status = UST_OK;
    switch (message->type) {
    case UST_MSG_FD:
        return read_more(system, self);
    case UST_MSG_REPLY:
        self->awaits = false;
        status = show_reply(self, message);
        return status ? status : take_lines(system, self);
    case WHO:
        ust_reply(system, message->request, UST_OK, &self->name, sizeof self->name);
        return UST_OK;
    default:
        return tell(self, "%.*s\n", (int)message->size, (const char *)message->data);
    }
}

/* ---- Its life. It never leaves the room or gives back its name: ending does both. ---- */

static ust_status start(ust_system *system, void *state) {
    struct session *self = state;
    ust_actor own = ust_self(system);
    ust_status status = ust_watch_fd(system, self->fd, UST_FD_READ, 0, NULL);
    return status ? status
                  : ask_and_await(system, self, self->server.room, UST_JOIN_GROUP, &own, sizeof own,
                                  JOINED);
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system;
    if (reason == UST_E_SHUTDOWN)
        tell(state, "* the server is closing\n");
}

static void release(void *state) {
    close(((struct session *)state)->fd);
}

ust_status session_spawn(ust_system *system, const struct server *server, int fd, unsigned number) {
    struct session self = {.server = *server, .fd = fd};
    snprintf(self.name.text, sizeof self.name.text, "guest-%u", number);
    return ust_spawn(system,
                     UST_ACTOR(.receive = receive, .state = &self, .state_size = sizeof self,
                               .start = start, .stop = stop, .release = release,
                               .supervisor = server->sessions, .restart_policy = UST_TEMPORARY,
                               .drain_timeout = PATIENCE),
                     NULL);
}
