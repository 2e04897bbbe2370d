/* The buffer order and the placing of extents, against models that search. */
#include "gpu/job/dependencies.h"
#include "gpu/resource/extent.h"

#include "base/random.h"
#include "support/check.h"

TestSuite(structures, .timeout = SUITE_TIMEOUT);

enum { ROUNDS = 50000, MOST = 24 };

static uint64_t pick(uint64_t below) {
    static uint64_t state;
    return random_mix(++state) % below;
}

static struct access accesses[MOST];
static bool present[MOST];

static bool opposes(size_t older, const struct access *access) {
    return present[older] && accesses[older].number < access->number &&
           (accesses[older].writes || access->writes);
}

static void check_access(const struct access_queue *queue, const struct access *access) {
    bool opposed = false, by_stranger = false, by_held = false, behind_ungranted = false;
    for (size_t i = 0; i < MOST; i++) {
        opposed |= opposes(i, access);
        by_stranger |=
            opposes(i, access) && (!access->stream || accesses[i].stream != access->stream);
        by_held |= opposes(i, access) && accesses[i].held;
        behind_ungranted |=
            present[i] && accesses[i].number < access->number && !accesses[i].granted;
    }
    if ((access->granted ? by_stranger || behind_ungranted : !opposed) ||
        access_is_behind_held(queue, access) != by_held ||
        access_is_unopposed(queue, access) != !opposed)
        cr_assert_fail("access %zu is wrong", (size_t)access->number);
}

Test(structures, an_access_is_granted_when_only_its_own_stream_is_in_its_way) {
    static const char streams[2];
    struct access_queue queue = {0};
    size_t pipelined = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t i = pick(round % 1000 < 500 ? MOST : 4);
        if (!present[i]) {
            accesses[i] = (struct access){.stream = pick(8) ? &streams[pick(4) == 0] : NULL,
                                          .writes = pick(3) == 0};
            pipelined +=
                access_enter(&queue, &accesses[i]) && !access_is_unopposed(&queue, &accesses[i]);
            present[i] = true;
        } else if (pick(3) == 0) {
            access_set_held(&queue, &accesses[i], !accesses[i].held);
        } else {
            access_leave(&queue, &accesses[i]);
            present[i] = false;
            while (access_grant_next(&queue)) {
            }
        }
        for (size_t k = 0; k < MOST; k++)
            if (present[k])
                check_access(&queue, &accesses[k]);
    }
    cr_expect_gt(pipelined, 0);
}

enum { SPACE = 200 };

static bool has_room(const bool *used, size_t size) {
    size_t run = 0;
    for (size_t i = 0; i < SPACE && run < size; i++)
        run = used[i] ? 0 : run + 1;
    return run == size;
}

Test(structures, extents_never_overlap_and_a_thorough_search_finds_any_gap) {
    static struct extent extents[4 * MOST];
    static bool used[SPACE];
    struct gaps gaps = {0};
    struct space space;
    size_t refused = 0;
    space_open(&space, &gaps, SPACE);
    for (size_t round = 0; round < ROUNDS; round++) {
        struct extent *extent = &extents[pick(LENGTH(extents))];
        bool places = !extent->space;
        if (places) {
            extent->size = 1 + pick(12);
            if (extent_place(extent, &gaps, true) != has_room(used, extent->size))
                cr_assert_fail("round %zu is wrong about room", round);
            refused += !extent->space;
        } else {
            extent_remove(extent);
        }
        for (size_t i = 0; extent->space && i < extent->size; i++) {
            if (extent->offset + i >= SPACE || used[extent->offset + i] == places)
                cr_assert_fail("round %zu overlaps", round);
            used[extent->offset + i] = places;
        }
        if (!places)
            *extent = (struct extent){0};
    }
    cr_expect_gt(refused, 0);
    space_close(&space);
    cr_expect_not(extent_place(&(struct extent){.size = 1}, &gaps, true));
}
