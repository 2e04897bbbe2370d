/* Getting a connection, losing it, and getting it again. */
#include <nats/nats.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gpu/rig/files.h"
#include "tests/cluster/rig.h"

TestSuite(connections, .init = rig_prepare, .fini = rig_stop, .timeout = SUITE_TIMEOUT);

Test(connections, no_server_is_an_error_that_leaves_nothing) {
    size_t descriptors = count_descriptors();
    expect_why(TRY_NODE(), UST_E_UNREACHABLE, "cannot connect to a NATS server");
    cr_expect_eq(count_descriptors(), descriptors);
}

Test(connections, a_node_leaves_no_thread_or_descriptor) {
    server_start("");
    size_t descriptors = count_descriptors();
    size_t threads = count_threads("ust");
    ust_actor node = NODE();
    export_as(node, "puppet", PUPPET());
    expect_ok(call(IMPORT(node, .name = "puppet")));
    stop_and_join(node);
    wait_until(count_descriptors() == descriptors && count_threads("ust") == threads);
}

Test(connections, nodes_come_back_with_their_exports_and_nothing_old_is_delivered) {
    server_start("");
    ust_actor there = NODE(.name = "there");
    ust_actor here = NODE();
    ust_actor puppet = export_as(there, "puppet", PUPPET());
    ust_actor remote = IMPORT(here, .name = "puppet");
    ust_actor exact = IMPORT(here, .name = "puppet", .node = "there");
    expect_ok(call(exact));
    for (uint64_t round = 1; round <= 2; round++) {
        server_kill();
        wait_until(!info_of(here).connected && !info_of(there).connected);
        say(remote, round);
        expect_status(call(remote), UST_E_UNREACHABLE);
        server_start("");
        wait_until(call(remote) == UST_OK);
        expect_ok(call(exact));
        expect_silence(puppet);
        cr_expect(info_of(here).disconnects == round && info_of(here).unsent >= 2 * round);
    }
}

Test(connections, an_export_that_is_made_while_cut_off_is_served_later) {
    server_start("");
    ust_actor node = NODE();
    server_kill();
    wait_until(!info_of(node).connected);
    export_as(node, "puppet", PUPPET());
    server_start("");
    ust_actor remote = IMPORT(NODE(), .name = "puppet");
    wait_until(call(remote) == UST_OK);
}

/* Far more is sent than the sockets hold. */
static void flood_a_frozen_server(ust_actor node) {
    static const char bulk[1 << 19];
    export_as(node, "puppet", PUPPET());
    ust_actor nobody = IMPORT(node, .name = "nobody");
    server_freeze();
    for (int i = 0; i < 48; i++)
        assert_ok(ust_send(sys, nobody, NUMBER, bulk, sizeof bulk));
    expect_status(ust_ask_wait(sys, nobody, 0, NULL, 0, UST_MS(20), NULL, NULL), UST_E_TIMEOUT);
    catch_up(PUPPET());
    wait_until(!info_of(node).connected);
    server_thaw();
    ust_actor remote = IMPORT(node, .name = "puppet", .attempt_timeout = SHORT_SILENCE);
    wait_until(call(remote) == UST_OK);
}

Test(connections, a_frozen_server_blocks_no_scheduler_thread_and_is_dialled_again) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    server_start("");
    flood_a_frozen_server(NODE(.silence = SHORT_SILENCE));
}

Test(connections, a_node_can_stop_while_its_server_is_frozen) {
    server_start("");
    ust_actor node = NODE();
    server_freeze();
    stop_and_join(node);
}

Test(connections, a_wrong_password_or_token_is_refused_clearly) {
    server_start("authorization { user: ada, password: sesame }");
    expect_why(TRY_NODE(.user = "ada", .password = "barley"), UST_E_DENIED,
               "Authorization Violation");
    expect_why(TRY_NODE(), UST_E_DENIED, "no access to the NATS server");
    stop_and_join(NODE(.user = "ada", .password = "sesame"));
    server_start("authorization { token: sesame }");
    expect_why(TRY_NODE(.token = "barley"), UST_E_DENIED, "Authorization Violation");
    NODE(.token = "sesame");
}

Test(connections, a_credentials_file_admits_its_user_on_every_connection_and_no_stranger) {
    cr_assert(!symlink(path_beside("credentials.py"), "credentials.py"));
    run_program("python3 credentials.py");
    server_start("include trust");
    expect_why(TRY_NODE(), UST_E_DENIED, "Authorization Violation");
    expect_why(TRY_NODE(.credentials_file = "eve.creds"), UST_E_DENIED, "Authorization Violation");
    ust_actor node = NODE(.credentials_file = "ada.creds");
    export_as(node, "puppet", PUPPET());
    ust_actor remote = IMPORT(node, .name = "puppet");
    expect_ok(call(remote));
    server_start("include trust");
    wait_until(info_of(node).disconnects && call(remote) == UST_OK);
}

static char user_jwt[1024], user_seed[64];
static int signatures;

static natsStatus give_jwt(char **jwt, char **error, void *unused) {
    *jwt = strdup(user_jwt);
    return NATS_OK;
}

static natsStatus sign_with_zero_first(char **error, unsigned char **signature, int *size,
                                       const char *nonce, void *unused) {
    natsStatus status = nats_Sign(user_seed, nonce, signature, size);
    if (!status && !signatures++)
        **signature = 0;
    return status;
}

static ust_status set_signer(void *unused, void *options) {
    return natsOptions_SetUserCredentialsCallbacks(options, give_jwt, NULL, sign_with_zero_first,
                                                   NULL)
               ? UST_E_INVALID
               : UST_OK;
}

Test(connections, a_login_whose_signature_begins_with_a_zero_is_tried_again) {
    cr_assert(!symlink(path_beside("credentials.py"), "credentials.py"));
    run_program("python3 credentials.py");
    server_start("include trust");
    FILE *file = fopen("ada.creds", "re");
    cr_assert(file &&
              fscanf(file, "%*[^\n] %1023s %*[^\n] %*[^\n] %63s", user_jwt, user_seed) == 2);
    fclose(file);
    NODE(.configure = set_signer);
    cr_expect_geq(signatures, 2);
}

/* The server then gives the responder a reply subject of its own making. */
Test(connections, a_service_answers_a_node_of_another_account) {
    server_start(
        "accounts { shop { users: [{ user: ada, password: sesame }], exports: [{ service: "
        "understudy.service.puppet }] }, street { users: [{ user: bob, password: barley "
        "}], imports: [{ service: { account: shop, subject: understudy.service.puppet } }] "
        "} }");
    export_as(NODE(.user = "ada", .password = "sesame"), "puppet", PUPPET());
    expect_echo(IMPORT(NODE(.user = "bob", .password = "barley"), .name = "puppet"), 8);
}

Test(connections, a_node_outlasts_a_server_that_refuses_it_for_a_while) {
    server_start("authorization { token: sesame }");
    ust_actor node = NODE(.token = "sesame");
    server_start("authorization { token: barley }");
    wait_until(logged("keeps trying: no access"));
    server_start("authorization { token: sesame }");
    wait_until(info_of(node).connected);
}

Test(connections, what_the_servers_permissions_forbid_is_logged) {
    server_start("authorization { users: [{ user: ada, password: sesame, permissions: { subscribe: "
                 "{ deny: \"understudy.service.*\" } } }] }");
    export_as(NODE(.user = "ada", .password = "sesame"), "puppet", PUPPET());
    wait_until(logged("Permissions Violation for Subscription to \"understudy.service.puppet"));
}

Test(connections, an_export_that_no_heartbeat_could_list_is_refused) {
    server_start("max_payload: 128");
    ust_actor node = NODE(.silence = SHORT_SILENCE);
    ust_actor puppet = export_as(node, "a-name-that-takes-most-of-the-room-there-is", PUPPET());
    expect_refusal(ust_node_export(sys, node,
                                   UST_EXPORT(.name = "and-another-that-is-much-too-long-now",
                                              .actor = puppet)),
                   UST_E_LIMIT, "max_payload");
    export_as(node, "short", puppet);
    cr_expect_eq(info_of(node).too_large, 0);
}

#define TLS_SERVER "tls { cert_file: our.pem, key_file: our.key, ca_file: our.pem, verify: true }"
#define TLS_CLIENT .tls_certificate = "our.pem", .tls_key = "our.key"

Test(connections, tls_checks_both_ends_and_carries_large_payloads) {
    make_certificate("our", "IP:127.0.0.1");
    make_certificate("other", "IP:127.0.0.1");
    server_start(TLS_SERVER);
    expect_status(TRY_NODE(.tls_authority = "other.pem", TLS_CLIENT), UST_E_DENIED);
    cr_expect_neq(TRY_NODE(.tls_authority = "our.pem"), UST_OK);
    export_as(NODE(.tls_authority = "our.pem", TLS_CLIENT), "puppet", PUPPET());
    ust_actor remote = IMPORT(NODE(.tls_authority = "our.pem", TLS_CLIENT), .name = "puppet");
    for (size_t size = 1; size < 1000000; size *= 3)
        expect_echo(remote, size);
}

Test(connections, a_frozen_tls_server_is_dialled_again) {
    make_certificate("our", "IP:127.0.0.1");
    server_start(TLS_SERVER);
    flood_a_frozen_server(NODE(.silence = SHORT_SILENCE, .tls_authority = "our.pem", TLS_CLIENT));
}

static ust_status refuse_to_configure(void *context, void *options) {
    return options ? *(ust_status *)context : UST_OK;
}

Test(connections, bad_options_are_refused_by_name) {
    expect_why(TRY_NODE(.name = "a.b"), UST_E_INVALID, "name is not");
    expect_why(TRY_NODE(.cluster = ">"), UST_E_INVALID, "cluster is not");
    expect_why(TRY_NODE(.silence = UST_MS(1)), UST_E_INVALID, "silence");
    expect_why(TRY_NODE(.drain_timeout = UST_FOREVER), UST_E_INVALID, "drain_timeout");
    expect_why(TRY_NODE(.url = ","), UST_E_INVALID, "url");
    expect_why(TRY_NODE(.credentials_file = "missing"), UST_E_INVALID, "credentials_file");
    expect_why(TRY_NODE(.tls_authority = "missing"), UST_E_INVALID, "tls_authority");
    expect_why(TRY_NODE(.tls_certificate = "missing"), UST_E_INVALID, "tls_key");
    expect_why(TRY_NODE(.configure = refuse_to_configure, .context = &(ust_status){UST_E_FAILED}),
               UST_E_FAILED, "configure");
}

Test(connections, a_test_system_is_refused) {
    ust_system *stepped;
    assert_ok(ust_system_create(UST_SYSTEM(.test_seed = 1), &stepped));
    expect_why(
        ust_node_open(stepped, UST_NODE(.url = server_url), &(ust_actor){0}, why, sizeof why),
        UST_E_INVALID, "test_seed");
    assert_ok(ust_system_destroy(stepped));
}

static void open_in_a_handler(void) {
    expect_status(TRY_NODE(), UST_E_WOULD_BLOCK);
}

Test(connections, bad_names_and_handles_are_refused) {
    static const char *const names[] = {
        NULL,    "",         "a.b",
        "*",     ">",        "a b",
        "a\r\n", "\xc3\xa9", "12345678901234567890123456789012345678901234567890123456789012345"};
    server_start("");
    ust_actor node = NODE();
    ust_actor puppet = export_as(node, "taken", PUPPET());
    ust_actor made;
    for (size_t i = 0; i < LENGTH(names); i++) {
        expect_refusal(ust_node_export(sys, node, UST_EXPORT(.name = names[i], .actor = puppet)),
                       UST_E_INVALID, "name is not");
        expect_refusal(ust_node_import(sys, node, UST_IMPORT(.name = names[i]), &made),
                       UST_E_INVALID, "name is not");
    }
    expect_refusal(ust_node_import(sys, node, UST_IMPORT(.name = "a", .node = "b.c"), &made),
                   UST_E_INVALID, "node is not");
    expect_refusal(ust_node_import(sys, node, UST_IMPORT(.name = "a", .max_attempts = 17), &made),
                   UST_E_LIMIT, "attempts");
    expect_status(ust_node_export(sys, node, UST_EXPORT(.name = "taken", .actor = puppet)),
                  UST_E_NAME_TAKEN);
    expect_status(ust_node_export(sys, node, UST_EXPORT(.name = "a")), UST_E_NULL_HANDLE);
    perform(puppet, open_in_a_handler);
    for (unsigned i = 1; i <= UST_MAX_EXPORTS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", i);
        expect_status(ust_node_export(sys, node, UST_EXPORT(.name = name, .actor = puppet)),
                      i < UST_MAX_EXPORTS ? UST_OK : UST_E_LIMIT);
    }
    stop_and_join(node);
    expect_status(ust_node_export(sys, node, UST_EXPORT(.name = "a", .actor = puppet)), UST_E_DEAD);
    expect_status(ust_node_import(sys, node, UST_IMPORT(.name = "a"), &made), UST_E_DEAD);
}
