/* All that calls the NATS client. */
#include "cluster/line.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/compiler.h"

enum {
    MOST_URLS = 16,
    DIAL_MILLISECONDS = 1000,
    READ_SIZE = 1 << 18,
    CONGESTED = 1 << 20,
    MOST_TAKEN_BYTES = 1 << 18
};

static void set_fd(struct line *line, int fd) {
    pthread_mutex_lock(&line->lock);
    if (line->fd >= 0)
        close(line->fd);
    line->fd = fd;
    pthread_mutex_unlock(&line->lock);
}

static natsStatus on_attach(void **data, void *loop, natsConnection *connection, natsSock socket) {
    (void)connection;
    struct line *line = *data = loop;
    line->wants_write = line->broken = false;
    set_fd(line, fcntl(socket, F_DUPFD_CLOEXEC, 0));
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return line->fd < 0 ? NATS_SYS_ERROR : NATS_OK;
}

static natsStatus on_read_wanted(void *data, bool wanted) {
    ((struct line *)data)->broken |= !wanted;
    return NATS_OK;
}

static natsStatus on_write_wanted(void *data, bool wanted) {
    ((struct line *)data)->wants_write = wanted;
    return NATS_OK;
}

static natsStatus on_detach(void *data) {
    return on_read_wanted(data, false);
}

/* The client's own words begin with a place in its source. */
static void explain(natsStatus status, const char *what, char *why) {
    natsStatus latest = NATS_OK;
    const char *words = nats_GetLastError(&latest);
    const char *past = words ? strstr(words, "): ") : NULL;
    if (!words || latest != status)
        words = natsStatus_GetText(status);
    else if (past)
        words = past + strlen("): ");
    snprintf(why, WHY_SIZE, "%s: %.*s", what, (int)strcspn(words, "\r\n"), words);
}

/* One that begins with "://" has been parted from its scheme, which may have asked for TLS. */
static natsStatus set_servers(natsOptions *options, const char *list) {
    const char *urls[MOST_URLS + 1];
    int count = 0;
    bool whole = true;
    char *copy = strdup(list);
    char *rest = NULL;
    while (copy && count <= MOST_URLS &&
           (urls[count] = strtok_r(count ? NULL : copy, ", \t\r\n", &rest)))
        whole &= strncmp(urls[count++], "://", strlen("://")) != 0;
    natsStatus status = whole && count && count <= MOST_URLS
                            ? natsOptions_SetServers(options, urls, count)
                            : NATS_INVALID_ARG;
    free(copy);
    return status;
}

/* The client takes any scheme for nats://, or from release 3.13 any but a lower-case tls://. It
 * gives every server of the list the same password and messages, so one URL decides for all. */
static bool wants_tls(const ust_node_options *given) {
    static const char *const schemes[] = {"tls://", "ssl://", "wss://", "https://"};
    for (size_t i = 0; given->url && i < COUNT_OF(schemes); i++)
        if (strcasestr(given->url, schemes[i]))
            return true;
    return given->tls_authority || given->tls_certificate;
}

/* Returns the option that was refused, or NULL. */
static const char *set_access(natsOptions *options, const ust_node_options *given,
                              natsStatus *status) {
    if ((*status = set_servers(options, given->url ? given->url : "nats://127.0.0.1:4222")))
        return "url must have 1 to 16 URLs";
    if ((given->user || given->password) &&
        (*status = natsOptions_SetUserInfo(options, given->user, given->password)))
        return "user";
    if (given->token && (*status = natsOptions_SetToken(options, given->token)))
        return "token";
    if (given->credentials_file && (*status = access(given->credentials_file, R_OK)
                                                  ? NATS_NOT_FOUND
                                                  : natsOptions_SetUserCredentialsFromFiles(
                                                        options, given->credentials_file, NULL)))
        return "credentials_file";
    if (given->tls_authority &&
        (*status = natsOptions_LoadCATrustedCertificates(options, given->tls_authority)))
        return "tls_authority";
    if ((given->tls_certificate || given->tls_key) &&
        (*status =
             natsOptions_LoadCertificatesChain(options, given->tls_certificate, given->tls_key)))
        return "tls_certificate and tls_key";
    /* A server names others before the handshake, and each would be checked under its own name. */
    if (wants_tls(given) && ((*status = natsOptions_SetSecure(options, true)) ||
                             (*status = natsOptions_SetIgnoreDiscoveredServers(options, true))))
        return "TLS";
    return NULL;
}

ust_status line_init(struct line *line, const ust_node_options *given, char *why) {
    *line = (struct line){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
    sem_init(&line->listener_done, 0, 0);
    natsStatus status = natsOptions_Create(&line->options);
    if (status || natsOptions_SetTimeout(line->options, DIAL_MILLISECONDS) ||
        natsOptions_SetIOBufSize(line->options, READ_SIZE) ||
        natsOptions_SetName(line->options, given->name))
        return UST_E_NO_MEMORY;
    natsOptions *options = line->options;
    const char *refused = set_access(options, given, &status);
    if (refused) {
        explain(status, refused, why);
        return UST_E_INVALID;
    }
    ust_status verdict = given->configure ? given->configure(given->context, options) : UST_OK;
    if (verdict) {
        snprintf(why, WHY_SIZE, "configure returned %s", ust_status_name(verdict));
        return verdict;
    }
    natsOptions_SetAllowReconnect(options, false);
    natsOptions_SetRetryOnFailedConnect(options, false, NULL, NULL);
    natsOptions_SetPingInterval(options, 0);
    natsOptions_SetNoEcho(options, false);
    natsOptions_SetSendAsap(options, true); /* so it tells us of each write, and starts no thread */
    natsOptions_SetEventLoop(options, line, on_attach, on_read_wanted, on_write_wanted, on_detach);
    return UST_OK;
}

/* All at once, since destroying a message wakes a thread of the client's. */
static void destroy_taken(struct line *line) {
    for (size_t i = 0; i < line->taken_count; i++)
        natsMsg_Destroy(line->taken[i]);
    line->taken_count = line->taken_bytes = 0;
}

void line_destroy(struct line *line) {
    destroy_taken(line);
    natsOptions_Destroy(line->options);
    free(line->frame);
}

ust_status line_dial(struct line *line, char *why) {
    natsStatus status = natsConnection_Connect(&line->connection, line->options);
    if (!status) {
        int64_t room = natsConnection_GetMaxPayload(line->connection) - ENVELOPE_SIZE;
        line->max_payload = (size_t)MIN(MAX(room, 0), UST_MAX_COPY);
        return UST_OK;
    }
    line->connection = NULL;
    set_fd(line, -1);
    bool denied = status == NATS_CONNECTION_AUTH_FAILED || status == NATS_NOT_PERMITTED ||
                  status == NATS_SSL_ERROR || status == NATS_SECURE_CONNECTION_WANTED ||
                  status == NATS_SECURE_CONNECTION_REQUIRED;
    explain(status, denied ? "no access to the NATS server" : "cannot connect to a NATS server",
            why);
    if (status == NATS_SECURE_CONNECTION_WANTED)
        snprintf(why, WHY_SIZE, "no access to the NATS server: it does not require TLS");
    if (strstr(why, "Expected 'PONG', got ''")) /* TLS 1.3 checks a client after the handshake */
        snprintf(why, WHY_SIZE, "the NATS server hung up at once: it may want a tls_certificate");
    return denied ? UST_E_DENIED : UST_E_UNREACHABLE;
}

void line_cut(struct line *line) {
    pthread_mutex_lock(&line->lock);
    if (line->fd >= 0)
        shutdown(line->fd, SHUT_RDWR);
    pthread_mutex_unlock(&line->lock);
}

bool line_has_moved(struct line *line) {
    struct tcp_info now = {0};
    pthread_mutex_lock(&line->lock);
    if (line->fd >= 0)
        getsockopt(line->fd, IPPROTO_TCP, TCP_INFO, &now, &(socklen_t){sizeof now});
    pthread_mutex_unlock(&line->lock);
    bool moved = now.tcpi_bytes_received != line->bytes_received ||
                 (line->had_backlog && now.tcpi_bytes_acked != line->bytes_acked);
    line->bytes_received = now.tcpi_bytes_received;
    line->bytes_acked = now.tcpi_bytes_acked;
    line->had_backlog = now.tcpi_notsent_bytes;
    return moved;
}

const char *line_forbidden(struct line *line) {
    const char *words = NULL;
    if (!line->connection ||
        natsConnection_GetLastError(line->connection, &words) != NATS_NOT_PERMITTED ||
        strncmp(words, line->forbidden, WHY_SIZE - 1) == 0)
        return NULL;
    snprintf(line->forbidden, WHY_SIZE, "%s", words);
    return line->forbidden;
}

void line_hang_up(struct line *line, char *why) {
    const char *words = NULL;
    natsStatus status = natsConnection_GetLastError(line->connection, &words);
    snprintf(why, WHY_SIZE, "%s", words && *words ? words : natsStatus_GetText(status));
    if (line->listener) {
        line_unsubscribe(&line->listener);
        while (sem_wait(&line->listener_done) != 0)
            continue;
    }
    line_cut(line);
    line_flush(line); /* it fails, and so the client does not wait to send the rest */
    natsConnection_Destroy(line->connection);
    line->queued = 0;
    line->connection = NULL;
    set_fd(line, -1);
}

void line_read(struct line *line) {
    natsConnection_ProcessReadEvent(line->connection);
}

static ust_status publish_bytes(struct line *line, const char *subject, const char *reply_to,
                                const unsigned char *bytes, size_t size) {
    natsStatus status =
        reply_to
            ? natsConnection_PublishRequest(line->connection, subject, reply_to, bytes, (int)size)
            : natsConnection_Publish(line->connection, subject, bytes, (int)size);
    line->queued += size;
    line->broken |= status != NATS_OK; /* part of it may be in the buffer */
    return status ? UST_E_UNREACHABLE : UST_OK;
}

static void publish_joined(struct line *line) {
    if (line->joined.size)
        publish_bytes(line, line->joined.subject, NULL, line->joined.bytes, line->joined.size);
    line->joined.size = 0;
}

void line_flush(struct line *line) {
    publish_joined(line);
    if (line->connection && line->wants_write)
        natsConnection_ProcessWriteEvent(line->connection);
    int left =
        line->connection && line->wants_write ? natsConnection_Buffered(line->connection) : 0;
    line->queued = (size_t)MAX(left, 0);
}

bool line_is_congested(const struct line *line) {
    return line->queued > CONGESTED;
}

natsSubscription *line_subscribe(struct line *line, const char *subject, const char *group) {
    natsSubscription *made = NULL;
    if (!line->connection)
        return NULL;
    if (group ? natsConnection_QueueSubscribeSync(&made, line->connection, subject, group)
              : natsConnection_SubscribeSync(&made, line->connection, subject)) {
        line->broken = true;
        return NULL;
    }
    natsSubscription_SetPendingLimits(made, -1, -1); /* each read is taken before the next */
    return made;
}

void line_unsubscribe(natsSubscription **subscription) {
    natsSubscription_Destroy(*subscription);
    *subscription = NULL;
}

bool line_take(struct line *line, natsSubscription *subscription, natsMsg **message) {
    uint64_t queued = 0;
    *message = NULL;
    if (line->taken_count == MOST_TAKEN || line->taken_bytes > MOST_TAKEN_BYTES)
        destroy_taken(line);
    if (!subscription || natsSubscription_QueuedMsgs(subscription, &queued) || !queued)
        return false;
    natsStatus status = natsSubscription_NextMsg(message, subscription, 0);
    if (!status) {
        line->taken[line->taken_count++] = *message;
        line->taken_bytes += (size_t)natsMsg_GetDataLength(*message);
    }
    return !status || status == NATS_NO_RESPONDERS;
}

static void on_listener_done(void *line) {
    sem_post(&((struct line *)line)->listener_done);
}

/* Nothing is read between the two calls, so one that fails has heard nothing. */
void line_listen(struct line *line, const char *subject, natsMsgHandler hear, void *context) {
    if (natsConnection_Subscribe(&line->listener, line->connection, subject, hear, context) ||
        natsSubscription_SetOnCompleteCB(line->listener, on_listener_done, line)) {
        line_unsubscribe(&line->listener);
        line->broken = true;
        return;
    }
    natsSubscription_SetPendingLimits(line->listener, -1, -1);
}

static void write_whole(unsigned char *into, const struct envelope *envelope) {
    envelope_write(into, envelope);
    if (envelope->size)
        memcpy(into + ENVELOPE_SIZE, envelope->payload, envelope->size);
}

ust_status line_publish(struct line *line, const char *subject, const char *reply_to,
                        const struct envelope *envelope) {
    size_t size = ENVELOPE_SIZE + envelope->size;
    if (envelope->size > line->max_payload)
        return UST_E_LIMIT;
    if (!line->connection)
        return UST_E_UNREACHABLE;
    if (size > line->frame_room) {
        free(line->frame);
        line->frame = malloc(size);
        if (!(line->frame_room = line->frame ? size : 0))
            return UST_E_NO_MEMORY;
    }
    publish_joined(line);
    write_whole(line->frame, envelope);
    return publish_bytes(line, subject, reply_to, line->frame, size);
}

ust_status line_join(struct line *line, const char *subject, const struct envelope *envelope) {
    size_t size = ENVELOPE_SIZE + envelope->size;
    size_t room = MIN(ENVELOPE_SIZE + line->max_payload, (size_t)MOST_JOINED);
    if (size > room || !line->connection)
        return line_publish(line, subject, NULL, envelope);
    if (line->joined.size + size > room || strcmp(subject, line->joined.subject) != 0) {
        publish_joined(line);
        snprintf(line->joined.subject, sizeof line->joined.subject, "%s", subject);
    }
    write_whole(line->joined.bytes + line->joined.size, envelope);
    line->joined.size += size;
    return UST_OK;
}
