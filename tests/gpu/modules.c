/* What a module keeps for itself: its constants, its variables, its clusters and its output. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/rig/cue.h"

static void load(const char *file) {
    struct image image = image_beside(file);
    if (!image.bytes)
        cr_skip_test("%s was not built", file);
    assert_ok(ust_module_load(device, image.bytes, image.size, fresh_address(), &module));
}

static void compile(const char *name, const char *for_host, const char *for_cuda) {
    assert_ok(ust_module_compile(
        device, UST_SOURCE(.text = backend == UST_BACKEND_HOST ? for_host : for_cuda, .name = name),
        fresh_address(), &module));
    assert_done(latest_tag());
}

static uint32_t ask(const char *name) {
    ust_buffer to = make_buffer(UST_MEMORY_HOST, sizeof(uint32_t));
    RUN(UST_LAUNCH(.kernel = find_kernel(name), ONE_THREAD, UST_ARGS(UST_OUT(to))));
    return *(uint32_t *)data_of(to);
}

/* ---- Versions: see kernels/versioned.cpp ---- */

HOST_TEST(each_version_of_a_cpp_module_has_its_own_data) {
    prefer_libraries_beside(".");
    OPEN();
    for (uint32_t i = 0; i < 4; i++) {
        load(i % 2 ? "version-2.so" : "version-1.so");
        expect_number(ask("constant"), 1 + i % 2);
        expect_number(ask("own_count"), 1);
        if (i == 2)
            assert_ok(ust_module_free(device, module));
    }
}

HOST_TEST(versions_of_a_module_share_what_their_library_has_too) {
    prefer_libraries_beside(".");
    OPEN();
    load("version-1.so");
    expect_number(ask("shared_count"), 2);
    assert_ok(ust_module_free(device, module));
    load("version-2.so");
    expect_number(ask("shared_count"), 4);
}

HOST_TEST(a_module_whose_library_would_get_an_old_constant_is_refused) {
    prefer_libraries_beside(".");
    OPEN();
    load("version-1.so");
    expect_number(ask("library_constant"), 1);
    for (int i = 0; i < 2; i++) {
        load("version-3.so");
        const char *detail = assert_result(latest_tag(), UST_FAILED, UST_E_BAD_MODULE)->detail;
        expect_words(detail, "libmodel-2.so");
        expect_words(detail, "library_scale");
    }
}

/* ---- Variables ---- */

DEVICE_TEST(the_log_of_a_failover_names_the_modules_with_variables) {
    OPEN();
    compile("plain.c",
            "#include <stdio.h>\n#include <understudy/host_kernel.h>\nstatic const int table[] = "
            "{1, 2};\n"
            "UST_HOST_KERNEL(tell, 4) { printf(\"%d\", table[UST_HOST_ARG(int, 0)]); }",
            "extern \"C\" __global__ void tell(float x) { printf(\"%f\", sinf(x)); }");
    compile("counter.c",
            "#include <understudy/host_kernel.h>\nstatic int count;\n"
            "UST_HOST_KERNEL(next, 8) { *UST_HOST_ARG(int *, 0) = ++count; }",
            "__device__ int count;\nextern \"C\" __global__ void next(int *to) { *to = ++count; }");
    expect_number(ask("next"), 1);
    expect_number(ask("next"), 2);
    fail_over();
    expect_number(ask("next"), 1);
    wait_until(logged("module counter.c (next) has variables"));
    expect_number(logged("plain.c"), 0);
}

/* ---- Names ---- */

DEVICE_TEST(kernels_are_found_by_their_cpp_names_guarded_or_not_and_after_a_failover) {
    const char *text = backend == UST_BACKEND_HOST
                           ? "#include <understudy/host_kernel.h>\n"
                             "UST_HOST_KERNEL(ns_one, 8) { *UST_HOST_ARG(int *, 0) = 1; }\n"
                             "UST_HOST_KERNEL(put_int_128, 8) { *UST_HOST_ARG(int *, 0) = 128; }"
                           : "namespace ns { __global__ void one(int *to) { *to = 1; } }\n"
                             "template <class T, int N> __global__ void put(T *to) { *to = N; }";
    const char *kernels[] = {"put<int, 128>", NULL};
    OPEN();
    for (ust_guard guard = UST_GUARD_OFF; guard <= UST_GUARD_ALWAYS; guard++) {
        assert_ok(ust_module_compile(device,
                                     UST_SOURCE(.text = text, .kernels = kernels, .guard = guard,
                                                .guard_required = guard == UST_GUARD_ALWAYS),
                                     UST_NOWHERE, &module));
        expect_number(ask("ns::one"), 1);
        expect_number(ask("put<int, 128>"), 128);
        fail_over();
        expect_number(ask("put<int, 128>"), 128);
        expect_number(ask("put<int,128>"), 128);
    }
}

CUDA_TEST(a_cpp_name_finds_a_kernel_in_each_kind_of_image_or_lists_the_candidates) {
    static const char *const files[] = {"global.ptx", "global.cubin", "global.fatbin",
                                        "global.compressed"};
    OPEN();
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        load(files[i]);
        if (await(latest_tag())->status == UST_E_BAD_MODULE && i == 1)
            continue; /* it is for another card */
        expect_number(ask("ns::put<unsigned int, 7>"), 7);
        ust_kernel kernel;
        assert_ok(ust_kernel_find(device, module, "put", fresh_address(), &kernel));
        expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_NOT_FOUND)->detail,
                     "ns::put<unsigned int, 7>(unsigned int*)");
    }
}

/* ---- Output ---- */

DEVICE_TEST(what_a_kernel_prints_outlasts_a_fault_and_a_shutdown) {
    char text[64] = "";
    int file = memfd_create("stdout", MFD_CLOEXEC);
    int before = dup(STDOUT_FILENO);
    dup2(file, STDOUT_FILENO);
    OPEN();
    compile("say",
            "#include <stdio.h>\n#include <understudy/host_kernel.h>\n"
            "UST_HOST_KERNEL(say, 4) { printf(\"<%d>\", UST_HOST_ARG(int, 0)); }",
            "extern \"C\" __global__ void say(int n) { printf(\"<%d>\", n); }");
    ust_kernel say = find_kernel("say");
    for (int n = 1; n <= 2; n++) {
        RUN(UST_LAUNCH(.kernel = say, ONE_THREAD, UST_ARGS(UST_VALUE(n))));
        if (n == 1)
            assert_result(PLAY(.deed = ILLEGAL_ADDRESS), UST_FAILED, UST_E_FAULT);
    }
    close_rig();
    dup2(before, STDOUT_FILENO);
    cr_expect_gt(pread(file, text, sizeof text - 1, 0), 0);
    expect_words(text, "<1><2>");
    close(before);
    close(file);
}

/* ---- Graphs ---- */

/* Each writes its number, if it is run as it must be. */
static const char unlike_kernels[] =
    "#define KERNEL(name, ...) extern \"C\" __global__ void __VA_ARGS__ name(unsigned *to)\n"
    "__device__ unsigned cluster() { unsigned n; asm(\"mov.u32 %0, %%cluster_nctarank;\" : "
    "\"=r\"(n)); return n; }\n"
    "KERNEL(k1) { *to = cluster(); }\n"
    "KERNEL(k2, __cluster_dims__(2, 1, 1)) { *to = cluster(); }\n"
    "KERNEL(k3) { volatile unsigned local[2048]; for (int i = 0; i < 2048; i++) local[i] = i;\n"
    "             *to = local[2 + cluster()]; }\n"
    "KERNEL(k4, __cluster_dims__(4, 1, 1)) { *to = cluster(); }\n"
    "KERNEL(k5) { extern __shared__ volatile unsigned far[]; far[40000] = 5; *to = far[40000]; }\n"
    "KERNEL(k6) { volatile unsigned *p = (unsigned *)malloc(4); *p = 6; *to = *p; free((void *)p); "
    "}\n";

CUDA_TEST(coalescing_runs_each_kernel_with_its_own_attributes) {
    enum { KERNELS = 6, JOBS = 32 };
    OPEN();
    if (info().major < 9)
        cr_skip_test("the card has no clusters");
    compile("unlike.cu", NULL, unlike_kernels);
    ust_buffer to = make_buffer(UST_MEMORY_HOST, JOBS * sizeof(uint32_t));
    for (uint32_t round = 0; round <= KERNELS; round++) {
        uint32_t number = 1 + round % KERNELS;
        ust_kernel kernel = find_kernel((char[]){'k', (char)('0' + number), '\0'});
        uint64_t first = PLAY(.lasts = UST_MS(20));
        for (size_t i = 0; i < JOBS; i++)
            submit(0, UST_JOB(UST_STEPS(
                                  UST_LAUNCH(.kernel = kernel, .grid = {.x = 4}, .block = {.x = 1},
                                             .shared_bytes = number == 5 ? 200000 : 0,
                                             UST_ARGS(UST_OUT(to, .offset = 4 * i, .size = 4)))),
                              .idempotent = true, .coalesce = UST_COALESCE_ALWAYS));
        for (uint64_t tag = first; tag <= latest_tag(); tag++)
            assert_done(tag);
        for (size_t i = 0; i < JOBS; i++)
            expect_number(((uint32_t *)data_of(to))[i], number);
    }
    cr_expect_gt(info().jobs_coalesced, 0);
    assert_result(SUBMIT(UST_LAUNCH(.kernel = find_kernel("k4"), .grid = {.x = 6},
                                    .block = {.x = 1}, UST_ARGS(UST_OUT(to)))),
                  UST_FAILED, UST_E_BAD_SHAPE);
}
