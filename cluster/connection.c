/* With dialer.c, all that calls the NATS client. */
#include "cluster/connection.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/fd.h"

enum { CONGESTED = 1 << 20, MOST_TAKEN_BYTES = 1 << 18 };

static void set_fd(struct connection *connection, int fd) {
    pthread_mutex_lock(&connection->lock);
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = fd;
    pthread_mutex_unlock(&connection->lock);
}

static natsStatus on_attach(void **data, void *loop, natsConnection *client, natsSock socket) {
    (void)client;
    struct connection *connection = *data = loop;
    connection->wants_write = connection->broken = false;
    connection->socket = socket;
    set_fd(connection, fcntl(socket, F_DUPFD_CLOEXEC, 0));
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return connection->fd < 0 ? NATS_SYS_ERROR : NATS_OK;
}

static natsStatus on_read_wanted(void *data, bool wanted) {
    ((struct connection *)data)->broken |= !wanted;
    return NATS_OK;
}

static natsStatus on_write_wanted(void *data, bool wanted) {
    ((struct connection *)data)->wants_write = wanted;
    return NATS_OK;
}

static natsStatus on_detach(void *data) {
    return on_read_wanted(data, false);
}

/* The client's own words begin with a place in its source. */
void connection_explain(natsStatus status, const char *what, char *why) {
    natsStatus latest = NATS_OK;
    const char *words = nats_GetLastError(&latest);
    const char *past = words ? strstr(words, "): ") : NULL;
    if (!words || latest != status)
        words = natsStatus_GetText(status);
    else if (past)
        words = past + strlen("): ");
    snprintf(why, WHY_SIZE, "%s: %.*s", what, (int)strcspn(words, "\r\n"), words);
}

void connection_init(struct connection *connection) {
    *connection = (struct connection){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
    sem_init(&connection->listener_done, 0, 0);
}

/* All at once, since destroying a message wakes a thread of the client's. */
static void destroy_taken(struct connection *connection) {
    for (size_t i = 0; i < connection->taken_count; i++)
        natsMsg_Destroy(connection->taken[i]);
    connection->taken_count = connection->taken_bytes = 0;
}

void connection_destroy(struct connection *connection) {
    destroy_taken(connection);
    free(connection->frame);
}

/* An account's or a user's own limit comes after the handshake, and a server may change it. */
static void read_limit(struct connection *connection) {
    int64_t room = natsConnection_GetMaxPayload(connection->client) - ENVELOPE_SIZE;
    connection->max_payload = (size_t)MIN(MAX(room, 0), UST_MAX_COPY);
}

ust_status connection_dial(struct connection *connection, natsOptions *options, char *why) {
    fd_fill_standard();
    natsOptions_SetEventLoop(options, connection, on_attach, on_read_wanted, on_write_wanted,
                             on_detach);
    natsStatus status = natsConnection_Connect(&connection->client, options);
    if (!status) {
        read_limit(connection);
        return UST_OK;
    }
    connection->client = NULL;
    set_fd(connection, -1);
    bool denied = status == NATS_CONNECTION_AUTH_FAILED || status == NATS_NOT_PERMITTED ||
                  status == NATS_SSL_ERROR || status == NATS_SECURE_CONNECTION_WANTED ||
                  status == NATS_SECURE_CONNECTION_REQUIRED;
    connection_explain(
        status, denied ? "no access to the NATS server" : "cannot connect to a NATS server", why);
    if (status == NATS_SECURE_CONNECTION_WANTED)
        snprintf(why, WHY_SIZE, "no access to the NATS server: it does not require TLS");
    if (strstr(why, "Expected 'PONG', got ''")) /* TLS 1.3 checks a client after the handshake */
        snprintf(why, WHY_SIZE, "the NATS server hung up at once: it may want a tls_certificate");
    return denied ? UST_E_DENIED : UST_E_UNREACHABLE;
}

void connection_cut(struct connection *connection) {
    pthread_mutex_lock(&connection->lock);
    if (connection->fd >= 0)
        shutdown(connection->fd, SHUT_RDWR);
    pthread_mutex_unlock(&connection->lock);
}

bool connection_has_moved(struct connection *connection) {
    struct tcp_info now = {0};
    pthread_mutex_lock(&connection->lock);
    if (connection->fd >= 0)
        getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &now, &(socklen_t){sizeof now});
    pthread_mutex_unlock(&connection->lock);
    bool moved = now.tcpi_bytes_received != connection->bytes_received ||
                 (connection->had_backlog && now.tcpi_bytes_acked != connection->bytes_acked);
    connection->bytes_received = now.tcpi_bytes_received;
    connection->bytes_acked = now.tcpi_bytes_acked;
    connection->had_backlog = now.tcpi_notsent_bytes;
    return moved;
}

const char *connection_forbidden(struct connection *connection) {
    const char *words = NULL;
    if (!connection->client ||
        natsConnection_GetLastError(connection->client, &words) != NATS_NOT_PERMITTED ||
        strncmp(words, connection->forbidden, WHY_SIZE - 1) == 0)
        return NULL;
    snprintf(connection->forbidden, WHY_SIZE, "%s", words);
    return connection->forbidden;
}

void connection_hang_up(struct connection *connection, char *why) {
    const char *words = NULL;
    natsStatus status = natsConnection_GetLastError(connection->client, &words);
    snprintf(why, WHY_SIZE, "%s", words && *words ? words : natsStatus_GetText(status));
    if (connection->listener) {
        connection_unsubscribe(&connection->listener);
        while (sem_wait(&connection->listener_done) != 0)
            continue;
    }
    connection_cut(connection);
    connection_flush(connection); /* it fails, and so the client does not wait to send the rest */
    natsConnection_Destroy(connection->client);
    /* Later releases of the client leave these two to the event loop. */
#if NATS_VERSION_NUMBER >= 0x030902
    natsConnection_ProcessCloseEvent(&connection->socket);
#endif
#if NATS_VERSION_NUMBER >= 0x030b00
    natsConnection_ProcessDetachedEvent(connection->client);
#endif
    connection->queued = 0;
    connection->client = NULL;
    set_fd(connection, -1);
}

void connection_read(struct connection *connection) {
    natsConnection_ProcessReadEvent(connection->client);
    read_limit(connection);
}

static ust_status publish_bytes(struct connection *connection, const char *subject,
                                const char *reply_to, const unsigned char *bytes, size_t size) {
    natsStatus status =
        reply_to
            ? natsConnection_PublishRequest(connection->client, subject, reply_to, bytes, (int)size)
            : natsConnection_Publish(connection->client, subject, bytes, (int)size);
    if (status == NATS_MAX_PAYLOAD)
        return UST_E_LIMIT;
    connection->queued += size;
    connection->broken |= status != NATS_OK; /* part of it may be in the buffer */
    return status ? UST_E_UNREACHABLE : UST_OK;
}

static void publish_parcel(struct connection *connection, struct parcel *parcel) {
    publish_bytes(connection, parcel->subject, *parcel->reply_to ? parcel->reply_to : NULL,
                  parcel->bytes, parcel->size);
    parcel->size = 0;
}

static void publish_joined(struct connection *connection) {
    for (size_t i = 0; i < connection->parcel_count; i++)
        publish_parcel(connection, &connection->parcels[i]);
    connection->parcel_count = 0;
}

void connection_flush(struct connection *connection) {
    publish_joined(connection);
    if (connection->client && connection->wants_write)
        natsConnection_ProcessWriteEvent(connection->client);
    int left = connection->client && connection->wants_write
                   ? natsConnection_Buffered(connection->client)
                   : 0;
    connection->queued = (size_t)MAX(left, 0);
}

bool connection_is_congested(const struct connection *connection) {
    return connection->queued > CONGESTED;
}

natsSubscription *connection_subscribe(struct connection *connection, const char *subject,
                                       const char *group) {
    natsSubscription *made = NULL;
    if (!connection->client)
        return NULL;
    if (group ? natsConnection_QueueSubscribeSync(&made, connection->client, subject, group)
              : natsConnection_SubscribeSync(&made, connection->client, subject)) {
        connection->broken = true;
        return NULL;
    }
    natsSubscription_SetPendingLimits(made, -1, -1); /* each read is taken before the next */
    return made;
}

void connection_unsubscribe(natsSubscription **subscription) {
    natsSubscription_Destroy(*subscription);
    *subscription = NULL;
}

/* The client starts a thread for this, which ends with the server's answer or the connection. */
void connection_stop_subscription(natsSubscription *subscription) {
    natsSubscription_DrainTimeout(subscription, -1);
}

bool connection_take(struct connection *connection, natsSubscription *subscription,
                     natsMsg **message) {
    *message = NULL;
    if (connection->taken_count == MOST_TAKEN || connection->taken_bytes > MOST_TAKEN_BYTES)
        destroy_taken(connection);
    if (!subscription)
        return false;
    if (subscription != connection->counted || !connection->counted_left) {
        connection->counted = subscription;
        connection->counted_left = 0;
        if (natsSubscription_QueuedMsgs(subscription, &connection->counted_left) ||
            !connection->counted_left)
            return false;
    }
    connection->counted_left--;
    natsStatus status = natsSubscription_NextMsg(message, subscription, 0);
    if (!status) {
        connection->taken[connection->taken_count++] = *message;
        connection->taken_bytes += (size_t)natsMsg_GetDataLength(*message);
    }
    return !status || status == NATS_NO_RESPONDERS;
}

static void on_listener_done(void *connection) {
    sem_post(&((struct connection *)connection)->listener_done);
}

/* Nothing is read between the two calls, so one that fails has heard nothing. */
void connection_listen(struct connection *connection, const char *subject, natsMsgHandler hear,
                       void *context) {
    if (natsConnection_Subscribe(&connection->listener, connection->client, subject, hear,
                                 context) ||
        natsSubscription_SetOnCompleteCB(connection->listener, on_listener_done, connection)) {
        connection_unsubscribe(&connection->listener);
        connection->broken = true;
        return;
    }
    natsSubscription_SetPendingLimits(connection->listener, -1, -1);
}

bool connection_has_unheard(const struct connection *connection) {
    uint64_t queued = 0;
    return connection->listener && !natsSubscription_QueuedMsgs(connection->listener, &queued) &&
           queued;
}

static void write_whole(unsigned char *into, const struct envelope *envelope) {
    envelope_write(into, envelope);
    if (envelope->size)
        memcpy(into + ENVELOPE_SIZE, envelope->payload, envelope->size);
}

ust_status connection_publish(struct connection *connection, const char *subject,
                              const char *reply_to, const struct envelope *envelope) {
    size_t size = ENVELOPE_SIZE + envelope->size;
    if (envelope->size > connection->max_payload)
        return UST_E_LIMIT;
    if (!connection->client)
        return UST_E_UNREACHABLE;
    if (size > connection->frame_room) {
        free(connection->frame);
        connection->frame = malloc(size);
        if (!(connection->frame_room = connection->frame ? size : 0))
            return UST_E_NO_MEMORY;
    }
    publish_joined(connection);
    write_whole(connection->frame, envelope);
    return publish_bytes(connection, subject, reply_to, connection->frame, size);
}

static struct parcel *parcel_for(struct connection *connection, const char *subject) {
    for (size_t i = 0; i < connection->parcel_count; i++)
        if (strcmp(subject, connection->parcels[i].subject) == 0)
            return &connection->parcels[i];
    if (connection->parcel_count == PARCELS)
        publish_joined(connection);
    struct parcel *parcel = &connection->parcels[connection->parcel_count++];
    stpcpy(parcel->subject, subject);
    return parcel;
}

ust_status connection_join(struct connection *connection, const char *subject, const char *reply_to,
                           const struct envelope *envelope, uint64_t *first) {
    size_t size = ENVELOPE_SIZE + envelope->size;
    size_t room = MIN(ENVELOPE_SIZE + connection->max_payload, (size_t)MOST_JOINED);
    *first = envelope->call;
    if (size > room || !connection->client || connection->broken)
        return connection_publish(connection, subject, reply_to, envelope);
    struct parcel *parcel = parcel_for(connection, subject);
    if (parcel->size + size > room)
        publish_parcel(connection, parcel);
    if (!parcel->size) {
        parcel->first = envelope->call;
        stpcpy(parcel->reply_to, reply_to ? reply_to : "");
    }
    write_whole(parcel->bytes + parcel->size, envelope);
    parcel->size += size;
    *first = parcel->first;
    return UST_OK;
}
