/* What nvcc writes, guarded: run on the machine, and assembled by ptxas. */
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/ptx/rig.h"

TestSuite(compiled, .timeout = 4 * SUITE_TIMEOUT);

static void expect_same_results(struct rig *rig, const char *name, int n, int a, int b) {
    int wanted[WORDS];
    cr_assert_not(crashes_unguarded(rig, name, n, a, b), "%s", name);
    memcpy(wanted, rig->out, sizeof wanted);
    cr_assert_not(gets_verdict(rig, name, n, a, b), "%s(%d, %d, %d): a false alarm", name, n, a, b);
    cr_assert_arr_eq(rig->out, wanted, sizeof wanted, "%s(%d, %d, %d)", name, n, a, b);
}

Test(compiled, each_fault_gets_its_verdict_and_the_right_kernel_its_results) {
    enum { ANY = -2, NONE = PTX_NO_ARGUMENT, CULPRIT = 300 };
    static const struct {
        const char *name;
        enum ptx_fault_kind kind;
        int thread, argument;
        int64_t offset;
        uint64_t size;
    } faults[] = {
        {"bounds_wild", PTX_FAULT_BOUNDS, 0, 1, INT64_C(1) << 40, 4},
        {"bounds_one_past", PTX_FAULT_BOUNDS, 0, 1, 4096, 4},
        {"bounds_before", PTX_FAULT_BOUNDS, 0, 0, -4, 4},
        {"bounds_indirect", PTX_FAULT_BOUNDS, CULPRIT, 0, ANY, 4},
        {"misaligned_vector", PTX_FAULT_MISALIGNED, CULPRIT, 1, 16 * 44 + 4, 16},
        {"read_only_argument", PTX_FAULT_READ_ONLY, CULPRIT, 0, 28, 4},
        {"bounds_shared", PTX_FAULT_BOUNDS, CULPRIT, NONE, 512, 4},
        {"bounds_dynamic_shared", PTX_FAULT_BOUNDS, 127, NONE, 512, 4},
        {"bounds_either_shared", PTX_FAULT_BOUNDS, CULPRIT, NONE, ANY, 4},
        {"bounds_local", PTX_FAULT_BOUNDS, CULPRIT, NONE, ANY, 4},
        {"bounds_constant", PTX_FAULT_BOUNDS, CULPRIT, NONE, 16, 4},
        {"bounds_loaded_pointer", PTX_FAULT_BOUNDS, CULPRIT, NONE, ANY, 4},
        {"bounds_in_function", PTX_FAULT_BOUNDS, CULPRIT, NONE, ANY, 4},
        {"bounds_across_arguments", PTX_FAULT_BOUNDS, CULPRIT, 0, ANY, 4},
        {"bounds_in_printf", PTX_FAULT_BOUNDS, CULPRIT, NONE, IN - (INT64_C(1) << 38), 1},
        {"jump_through_pointer", PTX_FAULT_JUMP, CULPRIT, NONE, 0, 0},
        {"jump_through_table", PTX_FAULT_JUMP, CULPRIT, NONE, 0, 0},
        {"trap_before_barrier", PTX_FAULT_TRAP, CULPRIT, NONE, 0, 0},
        {"assert_before_barrier", PTX_FAULT_ASSERT, CULPRIT, NONE, 0, 0},
    };
    struct rig *rig = rig_open_built("kernels.ptx");
    rig_shape(rig, 3, 128, 512);
    for (size_t i = 0; i < LENGTH(faults); i++) {
        const char *name = faults[i].name;
        expect_same_results(rig, name, WORDS, 0, 0);
        cr_assert(gets_verdict(rig, name, WORDS, 1, 0), "%s", name);
        const struct ptx_fault *fault = &rig->fault;
        cr_expect_eq(fault->kind, faults[i].kind, "%s", name);
        cr_expect_eq(fault->block[0] * 128 + fault->thread[0], faults[i].thread, "%s", name);
        cr_expect_eq(fault->argument, faults[i].argument, "%s", name);
        cr_expect(faults[i].offset == ANY || fault->offset == faults[i].offset, "%s", name);
        cr_expect_eq(fault->size, faults[i].size, "%s", name);
        cr_expect(strstr(fault->file, "ptx/kernels.cu") && fault->line, "%s", name);
    }
    cr_expect_str_eq(rig->fault.text, "CULPRIT == 0");
    rig_close(rig);
}

static const char *const loops[] = {"rising",   "falling",  "up_to",    "until_equal", "strided",
                                    "walking",  "by_bytes", "shifted",  "masked",      "in_shared",
                                    "nested",   "wrapping", "swizzled", "triangular",  "leaving",
                                    "skipping", "uneven",   "indirect"};
enum { WHOLLY_HOISTED = 10 }; /* the first of them */

static void resize(struct rig *rig, uint32_t size) {
    rig->buffers[0].size = size;
    rig_shape(rig, 1, 1, size);
}

/* At the least size that holds what the loop reaches, and at one byte less. */
static bool try_both_sides(struct rig *rig, const char *name, int n, int a, int b) {
    uint32_t too_small = 0, enough = sizeof rig->in;
    resize(rig, enough);
    bool fits = !crashes_unguarded(rig, name, n, a, b);
    while (fits && enough - too_small > 4) {
        uint32_t middle = (too_small + enough) / 2;
        resize(rig, middle);
        *(crashes_unguarded(rig, name, n, a, b) ? &too_small : &enough) = middle;
    }
    if (fits) {
        resize(rig, enough);
        expect_same_results(rig, name, n, a, b);
        resize(rig, enough - 1);
    }
    if (crashes_unguarded(rig, name, n, a, b))
        cr_assert(gets_verdict(rig, name, n, a, b), "%s(%d, %d, %d)", name, n, a, b);
    return fits;
}

Test(compiled, a_loop_gets_a_verdict_if_and_only_if_it_would_have_faulted) {
    static const int turns[] = {1, 6, 13}, as[] = {-3, 0, 2, 4, 128, INT32_MAX}, bs[] = {-1, 0, 40};
    struct rig *rig = rig_open_built("loops.ptx");
    for (size_t i = 0; i < LENGTH(loops); i++) {
        size_t fitted = 0, count = LENGTH(turns) * LENGTH(as) * LENGTH(bs);
        for (size_t k = 0; k < count; k++)
            fitted += try_both_sides(rig, loops[i], turns[k % 3], as[k / 9], bs[k / 3 % 3]);
        cr_expect(fitted && fitted < count, "%s: %zu", loops[i], fitted);
    }
    rig_close(rig);
}

Test(compiled, a_turn_of_an_affine_loop_takes_no_more_instructions_than_unguarded) {
    struct rig *rig = rig_open_built("loops.ptx");
    resize(rig, sizeof rig->in);
    for (size_t i = 0; i < WHOLLY_HOISTED; i++) {
        int64_t added[2];
        for (int k = 0; k < 2; k++) {
            expect_same_results(rig, loops[i], 48 << k, strcmp(loops[i], "falling") ? 4 : -4, 8);
            added[k] = (int64_t)(rig->guarded->steps - rig->plain->steps);
        }
        cr_expect_eq(added[0], added[1], "%s", loops[i]);
    }
    rig_close(rig);
}

/* Returns what ptxas printed, in a buffer that the next call uses again. */
static const char *assemble(const char *text) {
    static char log[1 << 16];
    int source = memfd_create("source", 0), output = memfd_create("log", 0), status;
    cr_assert_eq(write(source, text, strlen(text)), (ssize_t)strlen(text));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", source);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    char *words[] = {PTXAS, "-v", "-arch=sm_90", "-o", "/dev/null", path, NULL};
    pid_t child;
    cr_assert_eq(posix_spawn(&child, PTXAS, &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    cr_assert_eq(waitpid(child, &status, 0), child);
    log[MAX(pread(output, log, sizeof log - 1, 0), 0)] = '\0';
    cr_assert_eq(status, 0, "%s", log);
    close(source), close(output);
    return log;
}

static int registers_of(const char *log, const char *kernel) {
    char name[64];
    snprintf(name, sizeof name, "'%s'", kernel);
    return (int)strtol(strstr(strstr(log, name), "Used ") + strlen("Used "), NULL, 10);
}

static struct ptx_image *rewrite_built(const char *name) {
    size_t size;
    char *text = read_built(name, &size);
    struct ptx_image *image = rewrite(text);
    free(text);
    return image;
}

Test(compiled, ptxas_takes_every_kernel_and_only_those_named_for_it_are_refused) {
    static const char *const files[] = {"kernels.ptx", "debug.ptx", "loops.ptx"};
    for (size_t i = 0; i < LENGTH(files); i++) {
        struct ptx_image *image = rewrite_built(files[i]);
        for (uint32_t k = 0; k < image->kernel_count; k++) {
            const char *name = ptx_image_string(image, image->kernels[k].name);
            const char *refusal = refusal_of(image, name);
            cr_expect_eq(!refusal, strncmp(name, "refused", 7) != 0, "%s: %s", name,
                         refusal ? refusal : "");
        }
        assemble(ptx_image_text(image));
        free(image);
    }
}

Test(compiled, ptxas_takes_what_was_written_for_an_old_card) {
    struct ptx_image *image = rewrite(
        ".version 5.0 .target sm_50 .address_size 64 .entry k(.param .u64 p) { .reg .b64 a;\n"
        ".reg .b32 v; ld.param.u64 a, [p]; again: ld.u64 a, [a]; bar.sync 1, 64; bra again; }");
    cr_expect_null(refusal_of(image, "k"));
    assemble(ptx_image_text(image));
    free(image);
}

Test(compiled, ptxas_takes_a_counter_in_a_float_register_and_variables_of_any_name) {
    struct ptx_image *image = rewrite(
        HEADING ".const .u32 SHARED, JUDGE; .entry k(.param .u64 p) { .reg .b64 a; .reg .f32 f;\n"
                ".reg .b32 r, s; .reg .pred q; ld.param.u64 a, [p]; ld.f32 f, [a];\n"
                "again: st.global.f32 [a], f; mov.b32 r, f; add.s32 s, r, 1; mov.b32 f, s;\n"
                "setp.lt.s32 q, s, 1000; @q bra again; }");
    cr_expect_null(refusal_of(image, "k"));
    assemble(ptx_image_text(image));
    free(image);
}

Test(compiled, the_benchmarks_kernels_spill_nothing_and_one_can_be_fitted_to_a_larger_block) {
    struct ptx_image *image = rewrite_built("guard_kernels.ptx");
    cr_expect_eq(image->kernel_count, 14);
    for (uint32_t k = 0; k < image->kernel_count; k++)
        cr_expect_eq(image->kernels[k].refusal, 0);
    char *text = strdup(ptx_image_text(image));
    const char *log = assemble(text);
    for (const char *at = log; (at = strstr(at, " bytes spill")); at++)
        cr_expect_eq(memcmp(at - 2, " 0", 2), 0);
    cr_expect_gt(registers_of(log, "attention"), 64);
    ptx_image_fit(text, ptx_image_find(image, "attention"), 1024);
    cr_expect_leq(registers_of(assemble(text), "attention"), 64);
    free(text);
    free(image);
}

Test(compiled, no_check_parts_a_product_from_the_sum_that_ptxas_would_fuse_it_into) {
    struct ptx_image *image = rewrite(
        HEADING ".entry k(.param .u64 p, .param .u64 q) { .reg .b64 a, b; .reg .f32 x, y, z, w;\n"
                "ld.param.u64 a, [p]; ld.param.u64 b, [q]; ld.global.v2.f32 {x, y}, [a];\n"
                "mul.f32 z, x, y; mul.f32 w, x, x; bar.sync 0; ld.global.f32 x, [b];\n"
                "sub.f32 z, z, y; add.f32 w, w, x; st.global.v2.f32 [a], {z, w}; }");
    const char *text = strstr(ptx_image_text(image), ".entry k"),
               *check = strstr(strstr(text, "bar.sync"), " bra ");
    cr_expect_lt(strstr(text, "sub.f32"), check);
    cr_expect(strstr(check, "mul.f32") && strstr(check, "mul.f32") < strstr(check, "add.f32"));
    assemble(ptx_image_text(image));
    free(image);
}

Test(compiled, a_product_is_not_made_again_over_a_sum_that_took_its_register) {
    struct ptx_image *image =
        rewrite(HEADING ".entry k(.param .u64 p) { .reg .b64 a; .reg .f32 x, y, t;\n"
                        "ld.param.u64 a, [p]; mul.f32 t, x, x; st.global.f32 [a+4], y;\n"
                        "add.f32 t, t, y; st.global.f32 [a], t; }");
    cr_expect_null(strstr(strstr(ptx_image_text(image), "add.f32"), "mul.f32"));
    free(image);
}

Test(compiled, a_fatbin_gives_the_newest_ptx_that_the_card_can_run_however_it_is_compressed) {
    static const char *const files[] = {"default.fatbin", "speed.fatbin", "none.fatbin"};
    for (size_t i = 0; i < LENGTH(files); i++) {
        size_t size, length;
        char reason[PTX_REASON_SIZE], *fatbin = read_built(files[i], &size);
        static const struct {
            unsigned card;
            const char *target;
        } wanted[] = {{86, "sm_80\n"}, {90, "sm_90a\n"}, {120, "sm_80\n"}};
        for (size_t k = 0; k < LENGTH(wanted); k++) {
            char *text = ptx_extract(fatbin, size, wanted[k].card, &length, reason);
            cr_assert(text, "%s", reason);
            cr_expect(strstr(text, wanted[k].target) && length == strlen(text));
            free(rewrite(text));
            free(text);
        }
        cr_expect_null(ptx_extract(fatbin, size, 75, &length, reason));
        cr_expect(strstr(reason, "no PTX for this card"), "%s", reason);
        cr_expect_null(ptx_extract(fatbin, size - 1, 90, &length, reason));
        cr_expect(strstr(reason, "cut short"), "%s", reason);
        free(fatbin);
    }
}
