#include "cluster/dialer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/random.h"

#define SEPARATORS ", \t\r\n"

enum { MOST_URLS = 16, DIAL_MILLISECONDS = 1000, READ_SIZE = 1 << 18 };

/* Weak, since only the client links OpenSSL, and it can be built without. */
extern int OPENSSL_init_crypto(uint64_t options, const void *settings) __attribute__((weak));
#define OPENSSL_INIT_NO_ATEXIT 0x80000

/* The client's threads cannot be joined, and whichever lets go of a connection last frees its TLS
 * context, perhaps while the program exits. OpenSSL's exit handler would free the locks that this
 * takes. Any server may ask for TLS, so every node does this. */
static void keep_tls_through_exit(void) {
    if (OPENSSL_init_crypto)
        OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

/* The client makes its callbacks on a thread of its own, in order, and perhaps after the node has
 * gone. So this has an owner in the dialer, and one in each connection until its last callback. */
struct lame_duck {
    _Atomic size_t owners;
    _Atomic(natsConnection *) client; /* the latest whose server has given notice */
};

static void on_lame_duck(natsConnection *client, void *lame_duck) {
    ((struct lame_duck *)lame_duck)->client = client;
}

static void disown(natsConnection *client, void *lame_duck) {
    struct lame_duck *own = lame_duck;
    atomic_compare_exchange_strong(&own->client, &client, NULL);
    if (atomic_fetch_sub(&own->owners, 1) == 1)
        free(own);
}

/* In its place a later release of the client prints. The node asks for what it logs. */
static void ignore_error(natsConnection *client, natsSubscription *subscription, natsStatus status,
                         void *context) {
    (void)client, (void)subscription, (void)status, (void)context;
}

/* One that begins with "://" has been parted from its scheme, which may have asked for TLS. */
static natsStatus set_servers(natsOptions *options, const char *list) {
    const char *urls[MOST_URLS + 1];
    int count = 0;
    bool whole = true;
    char *copy = strdup(list);
    char *rest = NULL;
    while (copy && count <= MOST_URLS &&
           (urls[count] = strtok_r(count ? NULL : copy, SEPARATORS, &rest)))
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
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strcasestr(given->url, schemes[i]))
            return true;
    return given->tls_authority || given->tls_certificate;
}

/* This and the next return the option that was refused, or NULL. */
static const char *load_files(natsOptions *options, const ust_node_options *given,
                              natsStatus *status) {
    if (given->tls_authority &&
        (*status = natsOptions_LoadCATrustedCertificates(options, given->tls_authority)))
        return "tls_authority";
    if ((given->tls_certificate || given->tls_key) &&
        (*status =
             natsOptions_LoadCertificatesChain(options, given->tls_certificate, given->tls_key)))
        return "tls_certificate and tls_key";
    return NULL;
}

static const char *set_access(natsOptions *options, const ust_node_options *given,
                              natsStatus *status) {
    if ((*status = set_servers(options, given->url)))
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
    const char *refused = load_files(options, given, status);
    if (refused)
        return refused;
    /* A server names others before the handshake, and each would be checked under its own name. */
    if (wants_tls(given) && ((*status = natsOptions_SetSecure(options, true)) ||
                             (*status = natsOptions_SetIgnoreDiscoveredServers(options, true))))
        return "TLS";
    return NULL;
}

/* `*options` needs destroying even on failure. */
static ust_status make_options(const struct dialer *dialer, const ust_node_options *given,
                               natsOptions **options, char *why) {
    natsStatus status = natsOptions_Create(options);
    if (status || natsOptions_SetTimeout(*options, DIAL_MILLISECONDS) ||
        natsOptions_SetIOBufSize(*options, READ_SIZE) || natsOptions_SetName(*options, given->name))
        return UST_E_NO_MEMORY;
    natsOptions_SetErrorHandler(*options, ignore_error, NULL);
    natsOptions_SetLameDuckModeCB(*options, on_lame_duck, dialer->lame_duck);
    natsOptions_SetClosedCB(*options, disown, dialer->lame_duck);
    const char *refused = set_access(*options, given, &status);
    if (refused) {
        connection_explain(status, refused, why);
        return UST_E_INVALID;
    }
    ust_status verdict = given->configure ? given->configure(given->context, *options) : UST_OK;
    if (verdict) {
        snprintf(why, WHY_SIZE, "configure returned %s", ust_status_name(verdict));
        return verdict;
    }
    natsOptions_SetAllowReconnect(*options, false);
    natsOptions_SetRetryOnFailedConnect(*options, false, NULL, NULL);
    natsOptions_SetPingInterval(*options, 0);
    natsOptions_SetNoEcho(*options, false);
    natsOptions_SetSendAsap(*options,
                            true); /* so it tells us of each write, and starts no thread */
    return UST_OK;
}

/* A number that changes when a PEM file does. */
static uint64_t stamp_files(const ust_node_options *given) {
    const char *const paths[] = {given->tls_authority, given->tls_certificate, given->tls_key};
    uint64_t stamp = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat file;
        if (paths[i] && stat(paths[i], &file) == 0)
            stamp =
                random_mix(random_mix(random_mix(stamp + file.st_ino) + (uint64_t)file.st_size) +
                           (uint64_t)(UST_SECONDS(file.st_ctim.tv_sec) + file.st_ctim.tv_nsec));
    }
    return stamp;
}

static bool copy_strings(struct dialer *dialer) {
    ust_node_options *given = &dialer->given;
    const char **const strings[] = {&given->url,           &given->name,
                                    &given->user,          &given->password,
                                    &given->token,         &given->credentials_file,
                                    &given->tls_authority, &given->tls_certificate,
                                    &given->tls_key};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
    char *next = dialer->strings = malloc(size);
    for (size_t i = 0; next && i < COUNT_OF(strings); i++) {
        const char *string = *strings[i];
        if (string) {
            *strings[i] = next;
            next = stpcpy(next, string) + 1;
        }
    }
    return next;
}

ust_status dialer_init(struct dialer *dialer, const ust_node_options *given, char *why) {
    *dialer = (struct dialer){.given = *given, .files = stamp_files(given)};
    dialer->given.url = given->url ? given->url : "nats://127.0.0.1:4222";
    if (!copy_strings(dialer) || !(dialer->lame_duck = calloc(1, sizeof *dialer->lame_duck)))
        return UST_E_NO_MEMORY;
    dialer->lame_duck->owners = 1;
    keep_tls_through_exit();
    return make_options(dialer, &dialer->given, &dialer->options, why);
}

static void free_urls(char **urls, int count) {
    for (int i = 0; i < count; i++)
        free(urls[i]);
    free(urls);
}

void dialer_destroy(struct dialer *dialer) {
    natsOptions_Destroy(dialer->options);
    free_urls(dialer->advertised, dialer->advertised_count);
    free(dialer->strings);
    if (dialer->lame_duck)
        disown(NULL, dialer->lame_duck);
}

/* Files that do not load may be half written: the old ones stay, and the next dial looks again.
 *
 * What `configure` has set cannot be made again, so then the files go into the options that there
 * are. The client would drop the rest of their TLS settings while a connection shares those, which
 * one that has just been closed may do for a moment. */
static void renew_files(struct dialer *dialer, bool is_connected) {
    char why[WHY_SIZE];
    uint64_t files = stamp_files(&dialer->given);
    if (files == dialer->files)
        return;
    if (dialer->given.configure) {
        if (dialer->has_failed && !is_connected &&
            !load_files(dialer->options, &dialer->given, &(natsStatus){NATS_OK}))
            dialer->files = files;
        return;
    }
    natsOptions *spare = NULL;
    if (!make_options(dialer, &dialer->given, &spare, why)) {
        natsOptions *old = dialer->options;
        dialer->options = spare;
        dialer->files = files;
        spare = old;
    }
    natsOptions_Destroy(spare);
}

/* Before 3.8.0 the client leaves out a signature that begins with a zero byte, so one good login in
 * 256 is refused. Each try signs another nonce. */
static ust_status dial(const struct dialer *dialer, struct connection *connection,
                       natsOptions *options, char *why) {
    enum { TRIES_TO_SIGN = 4 };
    bool may_sign = dialer->given.credentials_file || dialer->given.configure;
    for (int left = may_sign ? TRIES_TO_SIGN : 1;;) {
        ust_status status = connection_dial(connection, options, why);
        if (!--left || status != UST_E_DENIED || !strstr(why, "Authorization Violation"))
            return status;
    }
}

/* It gets the user and password that the first listed URL has in it, if any. */
static ust_status dial_advertised(struct dialer *dialer, struct connection *connection) {
    const char *place = dialer->advertised[dialer->turns++ % (size_t)dialer->advertised_count];
    const char *first = dialer->given.url + strspn(dialer->given.url, SEPARATORS);
    const char *at = memrchr(first, '@', strcspn(first, SEPARATORS));
    char *url = NULL, why[WHY_SIZE];
    if (asprintf(&url, "%.*s%s", at ? (int)(at + 1 - first) : 0, first, place + strlen("nats://")) <
        0)
        return UST_E_NO_MEMORY;
    ust_node_options given = dialer->given;
    natsOptions *options = NULL;
    given.url = url;
    ust_status status = make_options(dialer, &given, &options, why);
    if (!status)
        status = dial(dialer, connection, options, why);
    natsOptions_Destroy(options);
    free(url);
    return status;
}

ust_status dialer_dial(struct dialer *dialer, struct connection *connection, bool is_connected,
                       char *why) {
    renew_files(dialer, is_connected);
    ust_status status = dial(dialer, connection, dialer->options, why);
    if (status && dialer->advertised_count && !dial_advertised(dialer, connection))
        status = UST_OK;
    dialer->lame_duck->owners += !status;
    dialer->has_failed = status;
    return status;
}

void dialer_learn(struct dialer *dialer, const struct connection *connection) {
    char **urls = NULL;
    int count = 0;
    if (dialer->given.configure || wants_tls(&dialer->given) ||
        natsConnection_GetDiscoveredServers(connection->client, &urls, &count))
        return;
    free_urls(urls, count);
    /* All of them, as this one may itself be an advertised one. */
    if (!count || natsConnection_GetServers(connection->client, &urls, &count))
        return;
    free_urls(dialer->advertised, dialer->advertised_count);
    dialer->advertised = urls;
    dialer->advertised_count = count;
}

bool dialer_has_notice(const struct dialer *dialer, const struct connection *connection) {
    return connection->client && dialer->lame_duck->client == connection->client;
}
