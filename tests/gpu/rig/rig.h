/* A device for a test, and the macros that put one test into the suites `host` and `cuda`.
 *
 * Each test ends with the same checks: every request got one completion, no kernel was left
 * waiting, and no process or descriptor remains. On a card, loading a module and making or freeing
 * pinned or durable memory can wait for running kernels, so do those before holding a job. */
#ifndef GPU_RIG_RIG_H
#define GPU_RIG_RIG_H

#include <signal.h>
#include <string.h>

#include "gpu/kernels/kernels.h"
#include "gpu/rig/files.h"
#include "gpu/rig/results.h"

enum placement { ALONE, WITH_STANDBY, IN_PROCESS };

void run_test(void (*body)(void), ust_backend kind, enum placement placement);

#define TEST_CASE(suite, name, body, kind, placement) \
    Test(suite, name) {                               \
        run_test(body, kind, placement);              \
    }
#define ON_BOTH(name, body, placement)                       \
    TEST_CASE(host, name, body, UST_BACKEND_HOST, placement) \
    TEST_CASE(cuda, name, body, UST_BACKEND_CUDA, placement)
#define DEFINE_TEST(name, cases) \
    static void name(void);      \
    cases static void name(void)

/* Needs no fault: it runs with no standby, in a worker process and in this one. */
#define CALM_TEST(name) \
    DEFINE_TEST(name, ON_BOTH(name, name, ALONE) ON_BOTH(name##_in_process, name, IN_PROCESS))
#define DEVICE_TEST(name) DEFINE_TEST(name, ON_BOTH(name, name, WITH_STANDBY))
#define IN_PROCESS_TEST(name) DEFINE_TEST(name, ON_BOTH(name, name, IN_PROCESS))
#define HOST_TEST(name) \
    DEFINE_TEST(name, TEST_CASE(host, name, name, UST_BACKEND_HOST, WITH_STANDBY))
#define CUDA_TEST(name) DEFINE_TEST(name, TEST_CASE(cuda, name, name, UST_BACKEND_CUDA, ALONE))

enum { STREAMS = 4 };

extern ust_backend backend;
extern ust_device *device;
extern ust_stream streams[STREAMS];
extern ust_module module;
extern ust_kernel play_kernel;

/* Opens `device` on the test's backend, or skips the test if there is no card. */
void open_bare(const ust_device_options *options);
/* Gives it the streams and the kernels. */
void equip(void);
#define OPEN(...) (open_bare(UST_DEVICE(__VA_ARGS__)), equip())
/* Ends the fixture's system, with the checks on completions and kernels. */
void close_rig(void);
/* Calls `works` on a new system each time, with its first allocation failing, then its second, and
 * so on. Returns the first number that it does not reach. `works` says whether its first try did.
 */
size_t fail_each_allocation(bool (*works)(size_t number));

ust_device_info info(void);
/* Waits until the device is ready, and checks that it is in this generation. */
void await_generation(uint64_t generation);
void await_standbys(uint32_t count);
/* For a pid that the device has reported. */
void signal_pid(int32_t pid, int number);
void signal_worker(int number);
/* Kills the worker, and waits for the next context. */
void fail_over(void);
bool has_children(void);
/* For a test with one device: its one child, or 0; and whether that has any. */
pid_t spawner_pid(void);
bool has_workers(void);
/* Whether it has ended. Its parent may have yet to reap it. */
bool has_ended(pid_t pid);

/* A size that fits once and not twice. On a card, tests that ask for it take turns. */
size_t most_of_memory(void);

/* These wait for their completions. */
ust_buffer make_buffer(ust_memory memory, size_t size);
ust_kernel find_kernel(const char *name);
void *data_of(ust_buffer buffer);
/* A buffer of one word. */
ust_buffer make_word(ust_memory memory, uint32_t value);
void write_word(ust_buffer buffer, uint32_t value);
uint32_t read_word(ust_buffer buffer);

/* Returns the tag. */
uint64_t submit(size_t stream, const ust_job *job);
#define SUBMIT(...) submit(0, UST_JOB(UST_STEPS(__VA_ARGS__)))
#define RUN(...) assert_done(SUBMIT(__VA_ARGS__))
#define TRY(...) ust_submit(device, streams[0], UST_JOB(__VA_ARGS__), NEVER)
#define ONE_THREAD .grid = {.x = 1}, .block = {.x = 1}

#endif
