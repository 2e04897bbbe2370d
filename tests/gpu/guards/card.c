/* The rewriter's test kernels on a card, where barriers, warps and tensor cores are real. */
#include "gpu/rig/offence.h"

enum { WORDS = 1 << 16, BYTES = WORDS * sizeof(int32_t) };

/* A thread that is left waiting gives up after two seconds or more. */
#define STRANDED UST_MS(1500)

static const struct {
    ust_fault_kind kind;
    const char *names[24];
} groups[] = {
    {UST_FAULT_BOUNDS,
     {"bounds_wild",
      "bounds_one_past",
      "bounds_before",
      "bounds_after_early_exit",
      "bounds_nested",
      "bounds_indirect",
      "bounds_shared",
      "bounds_dynamic_shared",
      "bounds_either_shared",
      "bounds_local",
      "bounds_constant",
      "bounds_loaded_pointer",
      "bounds_in_function",
      "bounds_across_arguments",
      "bounds_in_printf",
      "bounds_under_lock",
      "bounds_async_copy",
      "bounds_matrix_load",
      "bounds_wmma",
      "bounds_widened_load",
      "bounds_cooperative_groups",
      "bounds_unaligned_barrier"}},
    {UST_FAULT_MISALIGNED, {"misaligned_vector", "misaligned_stride"}},
    {UST_FAULT_READ_ONLY, {"read_only_argument"}},
    {UST_FAULT_JUMP, {"jump_through_pointer", "jump_through_table"}},
    {UST_FAULT_TRAP, {"trap_before_barrier", "trap_before_named_barrier", "trap_before_mbarrier"}},
    {UST_FAULT_ASSERT, {"assert_before_barrier"}},
    {UST_FAULT_STOPPED, {"stopped_spin", "stopped_with_barriers", "stopped_counted"}}};

static ust_module plain, guarded;
static ust_buffer in, out, copies[2];

static const struct result *run(ust_kernel kernel, int32_t bad, ust_buffer copy,
                                ust_duration deadline) {
    int32_t words = WORDS;
    assert_ok(ust_buffer_restore(device, out));
    return await(submit(0, UST_JOB(UST_STEPS(UST_ZERO(.to = out, .size = BYTES),
                                             UST_LAUNCH(.kernel = kernel, .grid = {4},
                                                        .block = {128}, .shared_bytes = 512,
                                                        UST_ARGS(UST_IN(in), UST_INOUT(out),
                                                                 UST_VALUE(words), UST_VALUE(bad))),
                                             UST_COPY(.to = copy, .from = out, .size = BYTES)),
                                   .deadline = deadline)));
}

static void try_kernel(const char *name, ust_fault_kind kind) {
    ust_kernel kernel = kernel_of(guarded, name);
    cr_assert(info_on(kernel).guarded, "%s: %s", name, info_on(kernel).why_not);
    ust_duration began = ust_now();
    const struct result *result =
        run(kernel, 1, copies[0], kind == UST_FAULT_STOPPED ? UST_MS(20) : 0);
    cr_expect(result->fault.struct_size && result->fault.kind == kind, "%s: %s", name,
              result->detail);
    cr_expect_lt(ust_now() - began, STRANDED, "%s left a thread waiting", name);
    cr_assert_eq(info().faults, 0, "%s lost the context: %s", name, result->detail);

    result = run(kernel, 0, copies[0], 0);
    cr_expect_eq(result->status, UST_OK, "%s", result->detail);
    result = run(kernel_of(plain, name), 0, copies[1], 0);
    cr_assert_eq(result->status, UST_OK, "unguarded: %s", result->detail);
    cr_expect_arr_eq(data_of(copies[0]), data_of(copies[1]), BYTES, "%s gives other bits", name);
}

CUDA_TEST(real_kernels_give_the_same_bits_under_guards_and_their_faults_strand_no_thread) {
    OPEN();
    if (info().major < 8) {
        close_rig();
        cr_skip_test("the card has no cp.async");
    }
    plain = load_image(image_beside("features.fatbin"), UST_GUARD_OFF);
    guarded = load_image(image_beside("features.fatbin"), UST_GUARD_ALWAYS);
    in = make_buffer(UST_MEMORY_DEVICE, BYTES);
    out = make_buffer(UST_MEMORY_DEVICE, BYTES);
    for (size_t i = 0; i < LENGTH(copies); i++)
        copies[i] = make_buffer(UST_MEMORY_HOST, BYTES);
    int32_t *words = data_of(copies[0]);
    for (int32_t i = 0; i < WORDS; i++)
        words[i] = i * 7919 % 1000003;
    RUN(UST_COPY(.to = in, .from = copies[0], .size = BYTES));

    uint64_t tried = 0;
    for (size_t i = 0; i < LENGTH(groups); i++)
        for (const char *const *name = groups[i].names; *name; name++, tried++)
            try_kernel(*name, groups[i].kind);
    expect_only_contained(tried);
}
