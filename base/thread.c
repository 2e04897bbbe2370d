/* A new thread inherits the mask, so it is set around the creation. */
#include "base/thread.h"

#include <signal.h>

#include "base/compiler.h"
#include "base/status.h"

ust_status thread_start(pthread_t *thread, const char *name, size_t stack_size,
                        void *(*run)(void *), void *argument) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGPROF};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size && pthread_attr_setstacksize(&attributes, stack_size)) {
        pthread_attr_destroy(&attributes);
        return refuse(UST_E_INVALID, "stack_size is too small");
    }
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, NULL, &before);
    if (!sigismember(&before, SIGURG))
        sigdelset(&blocked, SIGURG);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return UST_E_THREAD;
    pthread_setname_np(*thread, name);
    return UST_OK;
}
