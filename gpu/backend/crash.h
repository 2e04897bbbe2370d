/* Catching a crash of, or an exit from, a user's code in a worker process. */
#ifndef GPU_BACKEND_CRASH_H
#define GPU_BACKEND_CRASH_H

#include <stdint.h>

/* Raw errors. */
enum { CRASH_SIGNAL = 1000, CRASH_EXITED = 2000 };

/* It may run in a signal handler, and the thread then sleeps for good. */
typedef void (*crash_report)(void *context, int error);

/* Only for a process of the worker's own, before it starts a thread. Without it, nothing is caught.
 */
void crashes_catch(void);
/* Calls `body`, and reports a crash in it or an end of its thread or process. Not nested. */
void crash_guard_run(void (*body)(void *context), crash_report report, void *context);
/* The first crash on a thread with no guard is reported too. */
void crashes_report_strays(crash_report report, void *context);
/* Labels the threads that this one starts from now on, and theirs; 0 for none. */
void crash_label_threads(uint32_t label);
/* The calling thread's, unless it has changed both its name and its timer slack. */
uint32_t crash_label(void);
const char *crash_name(int error);

#endif
