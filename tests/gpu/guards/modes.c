/* Which kernels are guarded, and when. */
#include "gpu/rig/offence.h"

static ust_buffer pair;

/* An overrun that stays in its buffer, so that only a guard can notice it. */
static void expect_guarded(ust_kernel kernel, bool guarded, bool guardable) {
    ust_kernel_info found = info_on(kernel);
    expect_number(found.guarded, guarded);
    expect_number(found.guardable, guardable);
    expect_number(found.why_not[0] == '\0', guarded);
    pair = pair.device ? pair : make_buffer(UST_MEMORY_HOST, 2 * sizeof(uint32_t));
    uint32_t *words = memset(data_of(pair), 0, 2 * sizeof *words);
    uint64_t tag =
        OFFEND(.kernel = kernel, .value = 1, .offset = 4, .target = UST_OUT(pair, .size = 4));
    expect_status(await(tag)->status, guarded ? UST_E_FAULT : UST_OK);
    expect_number(words[1], !guarded);
}

static void expect_mode(ust_module loaded, ust_guard mode) {
    expect_guarded(kernel_of(loaded, "offend"), mode == UST_GUARD_ALWAYS, mode >= UST_GUARD_ALWAYS);
}

static void try_each_mode_under(ust_guard of_device) {
    OPEN(.guard = of_device, .standbys = UST_NONE);
    hire_offender(UST_GUARD_OFF);
    struct image image = offences_image();
    ust_module plain;
    assert_ok(ust_module_load(device, image.bytes, image.size, UST_NOWHERE, &plain));
    expect_mode(plain, of_device);
    for (ust_guard mode = UST_GUARD_DEFAULT; mode <= UST_GUARD_AFTER_FAULT; mode++)
        expect_mode(load_image(image, mode), mode ? mode : of_device);
    expect_mode(compile_beside("offences.c", UST_GUARD_DEFAULT), of_device);
    expect_status(ust_module_load_image(device,
                                        UST_IMAGE(.data = image.bytes, .size = image.size,
                                                  .guard = UST_GUARD_AFTER_FAULT + 1),
                                        NEVER, &plain),
                  UST_E_INVALID);
    expect_number(info().faults, 0);
}

DEVICE_TEST(guards_are_off_by_default_and_a_module_may_ask_for_them) {
    try_each_mode_under(UST_GUARD_DEFAULT);
}

DEVICE_TEST(a_device_guards_the_modules_that_set_no_mode) {
    try_each_mode_under(UST_GUARD_ALWAYS);
}

DEVICE_TEST(after_its_first_fault_a_kernel_is_guarded_and_its_neighbour_is_not) {
    OPEN(.guard = UST_GUARD_AFTER_FAULT);
    hire_offender(UST_GUARD_DEFAULT);
    ust_module loaded = backend == UST_BACKEND_HOST
                            ? compile_beside("offences.c", UST_GUARD_DEFAULT)
                            : load_image(offences_image(), UST_GUARD_DEFAULT);
    offender = kernel_of(loaded, "offend");
    ust_kernel neighbour = kernel_of(loaded, "offend_too");
    expect_guarded(offender, false, true);

    const struct result *first = assert_result(OFFEND(.idempotent = true), UST_FAILED, UST_E_FAULT);
    expect_number(first->blame, UST_BLAME_GUILTY);
    cr_expect_not(first->fault.struct_size);
    await_generation(2);
    for (int again = 0; again < 3; again++)
        assert_contained(OFFEND(.idempotent = true), UST_FAULT_BOUNDS);
    expect_guarded(offender, true, true);
    expect_guarded(kernel_of(loaded, "offend"), true, true);
    expect_guarded(neighbour, false, true);
    expect_number(info().generation, 2);

    assert_result(OFFEND(.verb = DO_WAIT, .kernel = neighbour, .deadline = UST_MS(50)), UST_FAILED,
                  UST_E_DEADLINE);
    await_generation(3);
    expect_guarded(neighbour, true, true);
    expect_guarded(offender, true, true);
}

/* Returns the tag. */
static uint64_t demand(struct image image, ust_guard guard, bool required, ust_module *loaded) {
    assert_ok(ust_module_load_image(device,
                                    UST_IMAGE(.data = image.bytes, .size = image.size,
                                              .guard = guard, .guard_required = required),
                                    fresh_address(), loaded));
    return latest_tag();
}

static void expect_refused(uint64_t tag, const char *cause) {
    expect_status(await(tag)->status, UST_E_UNGUARDABLE);
    expect_words(await(tag)->detail, cause);
}

static void expect_unguardable(ust_kernel kernel, const char *cause) {
    ust_kernel_info found = info_on(kernel);
    cr_expect_not(found.guarded || found.guardable);
    expect_words(found.why_not, cause);
}

#define ON_CARD_ELSE(card, host) (backend == UST_BACKEND_CUDA ? (card) : (host))
#define MACHINE_CODE image_beside(ON_CARD_ELSE("kernels.cubin", "kernels.so"))
#define MACHINE_CODE_CAUSE ON_CARD_ELSE("cubin", "understudy-guard")
#define KERNEL_CAUSE ON_CARD_ELSE("recurs", "understudy-guard")

DEVICE_TEST(what_cannot_be_guarded_is_refused_by_name_or_runs_under_the_standby) {
    OPEN_GUARDED();
    ust_module loaded;
    ust_kernel kernel;
    ust_buffer word = make_word(UST_MEMORY_HOST, 1);
    for (ust_guard mode = UST_GUARD_ALWAYS; mode <= UST_GUARD_AFTER_FAULT; mode++) {
        expect_refused(demand(MACHINE_CODE, mode, true, &loaded), MACHINE_CODE_CAUSE);
        expect_refused(demand(image_beside("accident_operations.so"), mode, true, &loaded),
                       "native");
        assert_done(demand(offences_image(), mode, true, &loaded));
        cr_expect(info_on(kernel_of(loaded, "offend")).guardable);
        assert_ok(ust_kernel_find(device, loaded, "unguardable", fresh_address(), &kernel));
        expect_refused(latest_tag(), KERNEL_CAUSE);
        expect_status(ust_kernel_query(device, kernel, UST_REF(ust_kernel_info)),
                      UST_E_UNGUARDABLE);
    }

    kernel = kernel_of(load_image(offences_image(), UST_GUARD_ALWAYS), "unguardable");
    expect_unguardable(kernel, KERNEL_CAUSE);
    RUN(UST_LAUNCH(.kernel = kernel, ONE_THREAD, UST_ARGS(UST_INOUT(word))));
    expect_number(read_word(word), 2);

    play_kernel = kernel_of(load_image(MACHINE_CODE, UST_GUARD_ALWAYS), "play");
    expect_unguardable(play_kernel, MACHINE_CODE_CAUSE);
    expect_unharmed();
    cr_expect_not(
        assert_result(PLAY(.deed = ILLEGAL_ADDRESS), UST_FAILED, UST_E_FAULT)->fault.struct_size);
    await_generation(2);
    expect_number(info().contained, 0);
}

DEVICE_TEST(a_device_that_requires_guards_takes_other_modules_only_if_they_turn_them_off) {
    open_bare(UST_DEVICE(.guard = UST_GUARD_ALWAYS, .guard_required = true, .standbys = UST_NONE));
    ust_module loaded;
    expect_refused(demand(MACHINE_CODE, UST_GUARD_DEFAULT, false, &loaded), MACHINE_CODE_CAUSE);
    assert_done(demand(MACHINE_CODE, UST_GUARD_OFF, false, &loaded));
    assert_ok(
        ust_module_compile(device, UST_SOURCE(.text = "no program"), fresh_address(), &loaded));
    expect_status(await(latest_tag())->status, UST_E_COMPILE);
    expect_words(await(latest_tag())->detail, "error");
    cr_expect(
        info_on(kernel_of(load_image(offences_image(), UST_GUARD_DEFAULT), "offend")).guarded);
}

DEVICE_TEST(guards_hold_in_a_standby_that_has_warmed_up_and_in_a_fresh_worker) {
    OPEN_GUARDED();
    assert_done(OFFEND(.verb = DO_STORE_SHARED, .warm_up = true));
    assert_contained(OFFEND(.verb = DO_TRAP, .warm_up = true), UST_FAULT_TRAP);
    await_standbys(1);
    for (uint64_t generation = 2; generation <= 3; generation++) {
        int32_t standby = info().standby_pids[0];
        if (generation == 3 && standby) {
            signal_pid(standby, SIGKILL);
            wait_until(has_ended(standby)); /* or it might take over first */
        }
        fail_over();
        expect_number(info().worker_pid == standby, generation == 2);
        expect_guarded(offender, true, true);
        await_standbys(1); /* or a slow warm-up there would share the blame */
        assert_stopped(OFFEND(.verb = DO_WAIT, .deadline = UST_MS(50)), UST_E_DEADLINE);
        assert_done(OFFEND(.verb = DO_STORE_SHARED));
        expect_number(info().generation, generation);
    }
    expect_number(info().contained, 5);
}
