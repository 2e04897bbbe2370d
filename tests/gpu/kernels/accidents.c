/* A module whose `act`, constructor and destructor can end their worker. `act` is an operation if
 * AS_OPERATION is defined, and otherwise a kernel for `host`. */
#include "accidents.h"

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <understudy/host_kernel.h>
#include <understudy/native.h>

enum { PAGE = 4096, MOST_DESCRIPTORS = 1024, LONGEST_HANG = 100 /* seconds */ };

static struct script *script;
static _Atomic bool thread_has_bad_work;

static void *crash(void *unused) {
    *(volatile char *)mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    return unused;
}

static void *leave(void *unused) {
    exit(unused != NULL);
}

static void *overflow(void *unused) {
    while (!unused)
        *(volatile char *)alloca(PAGE / 4) = 1;
    return unused;
}

static void *await_bad_work(void *unused) {
    if (script->renames_thread)
        prctl(PR_SET_NAME, "pool");
    while (!thread_has_bad_work && script->thread_crashes_in != EVERY_WORKER &&
           script->thread_crashes_in != getpid())
        usleep(200);
    return crash(unused);
}

static void start_thread(void *(*run)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_detach(thread);
}

static void outlive_child(void) {
    pid_t child = fork();
    if (!child)
        exit(0);
    waitpid(child, NULL, 0);
}

/* As instrumented code would, it first tells AddressSanitizer that the worker's frames are left. */
static void end_thread(void) {
    void (*leave_frames)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "__asan_handle_no_return");
    if (leave_frames)
        leave_frames();
    pthread_exit(NULL);
}

static void have(enum accident accident) {
    if (accident == BY_SIGKILL || accident == BY_SIGSTOP)
        raise(accident == BY_SIGKILL ? SIGKILL : SIGSTOP);
    if (accident == BY_SIGNAL_TO_PROCESS)
        kill(getpid(), SIGSEGV);
    if (accident == BY_UNDERSCORE_EXIT)
        _exit(0);
    if (accident == BY_EXEC)
        execl("/bin/sh", "sh", "-c", "exec sleep 100", NULL);
    for (int fd = 0; accident == BY_CLOSING_DESCRIPTORS && fd < MOST_DESCRIPTORS; fd++)
        close(fd);
    if (accident == BY_OVERFLOW_IN_NEW_THREAD)
        start_thread(overflow);
    if (accident == BY_CRASH_IN_NEW_THREAD || accident == BY_EXIT_IN_NEW_THREAD)
        start_thread(accident == BY_CRASH_IN_NEW_THREAD ? crash : leave);
    if (accident == BY_CRASH_IN_MODULES_THREAD)
        thread_has_bad_work = true;
    if (accident == BY_CRASH)
        crash(NULL);
    if (accident == BY_PTHREAD_EXIT)
        end_thread();
    if (accident == BY_QUICK_EXIT)
        quick_exit(0);
    if (accident == BY_EXIT_OF_CHILD)
        outlive_child();
    else if (accident)
        sleep(LONGEST_HANG);
}

__attribute__((constructor)) static void construct(void) {
    const char *path = getenv(SCRIPT_VARIABLE);
    int fd = path ? open(path, O_RDWR) : -1;
    script = mmap(NULL, sizeof *script, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    script->loads++;
    if (script->starts_thread)
        start_thread(await_bad_work);
    have(script->in_constructor);
}

__attribute__((destructor)) static void destruct(void) {
    have(script->in_destructor);
}

#ifdef AS_OPERATION
UST_NATIVE_MODULE(NULL, NULL, NULL);

UST_NATIVE_OPERATION(act, sizeof(uint32_t)) {
    script->calls++;
    have(UST_NATIVE_ARG(uint32_t, 0));
    return 0;
}
#else
UST_HOST_KERNEL(act, sizeof(uint32_t)) {
    script->calls++;
    have(UST_HOST_ARG(uint32_t, 0));
}
#endif
