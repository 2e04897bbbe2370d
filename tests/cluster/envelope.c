/* The wire format, with no server. UST_TEST_SEED sets the property tests' seed. */
#include "cluster/envelope.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "support/check.h"
#include "tests/cluster/decoding.h"

enum { ROUNDS = 20000, ROOM = 1024 };

static uint64_t seed, state;

static void sow(void) {
    const char *given = getenv("UST_TEST_SEED");
    state = seed = given ? strtoull(given, NULL, 0) : 1;
}

TestSuite(envelope, .init = sow, .timeout = SUITE_TIMEOUT);

static uint64_t below(uint64_t bound) {
    return bound ? random_next(&state) % bound : 0;
}

Test(envelope, version_1_is_these_bytes_for_good) {
    static const unsigned char request[] = "UST\1\2\1\0\0\1\2\3\4\0\0\0\2\1\2\3\4\5\6\7\10"
                                           "\21\22\23\24\25\26\27\30hi";
    static const unsigned char offer[] = "\0\0\1\2\1\4desk";
    unsigned char made[LARGEST_OFFER];
    envelope_write(made, &(struct envelope){KIND_REQUEST, 0x01020304, 0x0102030405060708, NULL, 2,
                                            1, 0x1112131415161718, 0});
    cr_expect_arr_eq(made, request, ENVELOPE_SIZE);
    cr_expect_eq(judge_decoding(request, sizeof request - 1), ACCEPTED);
    roll_write_offer(made, &(struct offer){0x102, true, "desk", false});
    cr_expect_arr_eq(made, offer, sizeof offer - 1);
    made[3] = 2;
    memcpy(made, request, 3);
    memcpy(made + 4, request + 4, sizeof request - 4);
    cr_expect_eq(judge_decoding(made, sizeof request - 1), REFUSED, "another version was taken");
}

static void make_name(char *name) {
    size_t length = 1 + below(UST_MAX_CLUSTER_NAME);
    for (name[length] = '\0'; length--;)
        name[length] = "aZ09-_"[below(6)];
}

static unsigned char *make_roll(unsigned char *into) {
    struct offer offer;
    make_name(offer.name);
    into = roll_write_name(into, offer.name);
    for (uint64_t left = below(8); left--; into = roll_write_offer(into, &offer)) {
        offer = (struct offer){1 + below(UINT32_MAX), below(2), "", below(2)};
        make_name(offer.name);
    }
    return into;
}

/* A well-formed one of any kind. */
static struct envelope make(unsigned char *bytes) {
    unsigned char *payload = bytes + ENVELOPE_SIZE;
    struct envelope made = {
        KIND_SEND + below(5), 2 + below(UST_E_USER), 1 + below(INT64_MAX), payload, below(100),
        below(256),           below(UINT64_MAX),     below(65536)};
    made.size = made.kind == KIND_ENDED ? SERIAL_SIZE : made.size;
    for (size_t i = 0; i < made.size; i++)
        payload[i] = below(256);
    if (made.kind == KIND_HEARTBEAT)
        made.size = make_roll(payload) - payload;
    envelope_write(bytes, &made);
    return made;
}

/* From a block of just that size, so that ASan sees a read past it. */
static enum verdict judge(const unsigned char *bytes, size_t size) {
    unsigned char *copy = memcpy(malloc(size + !size), bytes, size);
    enum verdict verdict = judge_decoding(copy, size);
    free(copy);
    return verdict;
}

Test(envelope, what_is_written_is_read_back_and_no_other_length_is) {
    for (int round = 0; round < ROUNDS; round++) {
        unsigned char bytes[ROOM] = {0};
        struct envelope made = make(bytes), read;
        size_t size = ENVELOPE_SIZE + made.size;
        if (!envelope_read(bytes, size, &read) || read.kind != made.kind ||
            read.code != made.code || read.stamp != made.stamp || read.call != made.call ||
            envelope_extent(bytes, size + below(100)) != size || judge(bytes, size) != ACCEPTED ||
            judge(bytes, below(size)) != REFUSED || judge(bytes, size + 1 + below(8)) != REFUSED)
            cr_assert_fail("seed %" PRIu64 ", round %d", seed, round);
    }
}

Test(envelope, a_damaged_one_is_refused_or_still_sound) {
    size_t counts[UNSOUND + 1] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        unsigned char bytes[ROOM];
        size_t size = ENVELOPE_SIZE + make(bytes).size;
        for (uint64_t left = 1 + below(3); left--;)
            bytes[below(size)] = below(2) ? below(256) : -below(2);
        counts[judge(bytes, size)]++;
    }
    cr_expect(!counts[UNSOUND] && counts[REFUSED] && counts[ACCEPTED], "seed %" PRIu64, seed);
}
