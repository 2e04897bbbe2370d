/* A URL that asks for TLS gets it, or no connection. */
#include <arpa/inet.h>
#include <nats/nats.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/cluster/rig.h"

#define ACCESS "authorization { user: ada, password: sesame }\n"
#define SERVING_AS(name) ACCESS "tls { cert_file: " name ".pem, key_file: " name ".key }"
#define ADA .user = "ada", .password = "sesame"

/* A mock server that offers no TLS, names the real one as its peer, and counts what it hears. */
static struct {
    int listener;
    unsigned port;
    pthread_t thread;
    _Atomic size_t visits, bytes;
} plain;

static void *serve_plainly(void *unused) {
    for (int client; (client = accept4(plain.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        char heard[4096];
        dprintf(client,
                "INFO {\"proto\":1,\"max_payload\":4096,\"connect_urls\":[\"127.0.0.1:%u\"]}\r\n",
                server_port);
        ssize_t size = read(client, heard, sizeof heard);
        plain.bytes += size > 0 ? (size_t)size : 0;
        plain.visits++;
        close(client);
    }
    return unused;
}

/* The certificate "our" is the one that the machine trusts. */
static void start(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    setenv("SSL_CERT_FILE", "our.pem", true);
    rig_prepare();
    make_certificate("our", "IP:127.0.0.1");
    plain.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(
        !bind(plain.listener, (struct sockaddr *)&address, sizeof address) &&
        !listen(plain.listener, 8) &&
        !getsockname(plain.listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    plain.port = ntohs(address.sin_port);
    cr_assert(!pthread_create(&plain.thread, NULL, serve_plainly, NULL));
}

static void stop(void) {
    rig_stop();
    shutdown(plain.listener, SHUT_RDWR);
    pthread_join(plain.thread, NULL);
}

TestSuite(tls, .init = start, .fini = stop, .timeout = SUITE_TIMEOUT);

/* Each '@' becomes the mock's address, and each '#' the real server's. */
static const char *urls(const char *pattern) {
    static char text[256];
    char *end = text;
    for (; *pattern; pattern++)
        if (*pattern == '@' || *pattern == '#')
            end += sprintf(end, "127.0.0.1:%u", *pattern == '@' ? plain.port : server_port);
        else
            *end++ = *pattern;
    *end = '\0';
    return text;
}

Test(tls, a_server_without_it_hears_nothing_however_the_url_is_written) {
    static const char *const patterns[] = {"tls://@",           "TLS://@",           "Tls://@",
                                           " \ttls://@\r\n",    "ssl://@",           "wss://@",
                                           "https://@",         "tls://@,nats://@",  "@ , tls://@ ",
                                           "nats://@\ttls://@", "nats://@\nTLS://@,"};
    size_t dialled = 0;
    for (size_t i = 0; i < LENGTH(patterns); i++) {
        expect_why(TRY_NODE(.url = urls(patterns[i]), ADA), UST_E_DENIED, "does not require TLS");
        dialled += 1 + (strchr(patterns[i], '@') != strrchr(patterns[i], '@'));
        wait_until(plain.visits >= dialled);
        cr_expect_eq(plain.bytes, 0, "'%s' sent plain text", patterns[i]);
    }
    expect_why(TRY_NODE(.url = urls("tls ://@"), ADA), UST_E_INVALID, "url");
    cr_expect_neq(TRY_NODE(.url = urls("nats://@"), ADA), UST_OK);
    wait_until(plain.bytes);
}

Test(tls, a_list_that_mixes_schemes_serves_through_the_server_that_has_it) {
    server_start(SERVING_AS("our"));
    export_as(NODE(.url = urls("nats://@, TLS://#"), ADA), "puppet", PUPPET());
    expect_echo(IMPORT(NODE(.url = urls("tls://@,nats://#"), ADA), .name = "puppet"), 100);
    cr_expect_eq(plain.bytes, 0);
}

Test(tls, a_server_that_was_only_named_before_a_handshake_is_not_dialled) {
    server_start(SERVING_AS("our"));
    expect_status(TRY_NODE(.url = urls("tls://@"), ADA), UST_E_DENIED);
}

Test(tls, the_certificate_must_be_trusted_and_bear_the_urls_host) {
    make_certificate("unknown", "IP:127.0.0.1");
    server_start(SERVING_AS("unknown"));
    expect_why(TRY_NODE(.url = urls("tls://#"), ADA), UST_E_DENIED, "certificate");
    make_certificate("our", "DNS:elsewhere.invalid");
    server_start(SERVING_AS("our"));
    expect_why(TRY_NODE(.url = urls("tls://#"), ADA), UST_E_DENIED, "mismatch");
    expect_why(TRY_NODE(.tls_authority = "our.pem", ADA), UST_E_DENIED, "mismatch");
}

Test(tls, a_node_does_not_come_back_to_a_server_that_has_lost_it_or_its_certificate) {
    make_certificate("unknown", "IP:127.0.0.1");
    server_start(SERVING_AS("our"));
    ust_actor node = NODE(.url = urls("tls://#"), ADA);
    server_start(ACCESS);
    wait_until(logged("keeps trying: no access to the NATS server: it does not require TLS"));
    cr_expect(!info_of(node).connected && info_of(node).disconnects == 1);
    server_start(SERVING_AS("our"));
    wait_until(info_of(node).connected);
    server_start(SERVING_AS("unknown"));
    wait_until(logged("keeps trying: no access to the NATS server: SSL handshake error"));
    cr_expect(!info_of(node).connected && info_of(node).disconnects == 2);
}

static ust_status configure_nothing(void *context, void *options) {
    return UST_OK;
}

Test(tls, renewed_files_are_read_for_the_next_connection) {
    make_certificate("client", "IP:127.0.0.1");
    const char *settings =
        "tls { cert_file: our.pem, key_file: our.key, ca_file: client.pem, verify: true }";
    server_start(settings);
#define FILES .tls_authority = "our.pem", .tls_certificate = "client.pem", .tls_key = "client.key"
    ust_actor nodes[] = {NODE(FILES), NODE(FILES, .configure = configure_nothing)};
    server_kill();
    make_certificate("client", "IP:127.0.0.1");
    make_certificate("our", "IP:127.0.0.1");
    server_start(settings);
    export_as(nodes[0], "puppet", PUPPET());
    ust_actor remote = IMPORT(nodes[1], .name = "puppet", .attempt_timeout = SHORT_SILENCE);
    wait_until(call(remote) == UST_OK);
}

/* Exit handlers run last first, so this comes after any that opening the node has led to. */
static void use_tls_at_exit(void) {
    natsOptions *options = NULL;
    if (natsOptions_Create(&options) || natsOptions_SetSecure(options, true) ||
        natsOptions_SetCiphers(options, "HIGH"))
        abort();
    natsOptions_Destroy(options);
}

Test(tls, it_still_works_for_the_clients_threads_while_the_program_exits) {
    cr_assert(!atexit(use_tls_at_exit));
    server_start(SERVING_AS("our"));
    NODE(.url = urls("tls://#"), ADA);
}
