/* A libcuda.so.1 in front of the mock driver, which MOCK names. It adds what the real one does to a
 * Python worker: errors that stick, a wait for the whole context, and forks that cannot start it.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_INITIALIZED = 3, ILLEGAL_ADDRESS = 700, ASSERT = 710 };

typedef int find_fn(const char *name, void **function, int version, uint64_t flags, void *status);
find_fn cuGetProcAddress_v2;
int cuInit(unsigned flags);
void launch_bad_kernel(int error);

static int stuck;
static pid_t started_in;
static int (*mock_init)(unsigned flags);
static int (*mock_query)(void *stream);

static int find_in_mock(const char *name, void **function, int version) {
    find_fn *find = (find_fn *)dlsym(dlopen(getenv("MOCK"), RTLD_NOW), "cuGetProcAddress_v2");
    return find(name, function, version, 0, NULL);
}

void launch_bad_kernel(int error) {
    stuck = error;
}

int cuInit(unsigned flags) {
    if (started_in)
        return started_in == getpid() ? 0 : NOT_INITIALIZED;
    started_in = getpid();
    find_in_mock("cuInit", (void **)&mock_init, 0);
    find_in_mock("cuStreamQuery", (void **)&mock_query, 0);
    return mock_init(flags);
}

static int synchronize(void) {
    return stuck;
}

static int query(void *stream) {
    return stuck ? stuck : mock_query(stream);
}

static int name_error(int error, const char **name) {
    *name = "CUDA_ERROR_UNKNOWN";
    if (error == ASSERT || error == ILLEGAL_ADDRESS)
        *name = error == ASSERT ? "CUDA_ERROR_ASSERT" : "CUDA_ERROR_ILLEGAL_ADDRESS";
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        void *status) {
    (void)flags, (void)status;
    const struct {
        const char *name;
        void *function;
    } own[] = {{"cuInit", cuInit},
               {"cuCtxSynchronize", synchronize},
               {"cuStreamQuery", query},
               {"cuGetErrorName", name_error}};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        if (strcmp(name, own[i].name) == 0) {
            *function = own[i].function;
            return 0;
        }
    }
    return find_in_mock(name, function, version);
}
