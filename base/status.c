/* The one table of status names and messages. */
#include "base/status.h"

#include "base/compiler.h"

#define ROW(status, text) [status] = {#status, text}

static const struct row {
    const char *name, *text;
} rows[] = {
    ROW(UST_OK, "success"),
    ROW(UST_EXIT, "the actor ends normally"),
    ROW(UST_E_INVALID, "invalid argument"),
    ROW(UST_E_NO_MEMORY, "out of memory"),
    ROW(UST_E_LIMIT, "a limit would be passed"),
    ROW(UST_E_THREAD, "a thread could not be started"),
    ROW(UST_E_OS, "the operating system refused"),
    ROW(UST_E_NULL_HANDLE, "the handle is null"),
    ROW(UST_E_FOREIGN, "the handle belongs to another system or device"),
    ROW(UST_E_DEAD, "the actor has ended"),
    ROW(UST_E_STALE, "the reference is stale"),
    ROW(UST_E_FULL, "the queue is full"),
    ROW(UST_E_OVERLOADED, "the ceiling on queued bytes is reached"),
    ROW(UST_E_TIMEOUT, "timed out"),
    ROW(UST_E_SHUTDOWN, "shutting down"),
    ROW(UST_E_KILLED, "killed"),
    ROW(UST_E_NAME_TAKEN, "the name is taken"),
    ROW(UST_E_NOT_FOUND, "not found"),
    ROW(UST_E_WOULD_BLOCK, "a handler may not make a blocking call"),
    ROW(UST_E_NOT_IN_ACTOR, "only a handler of this system may make this call"),
    ROW(UST_E_RESTART_LIMIT, "too many restarts"),
    ROW(UST_E_FAILED, "failed"),
    ROW(UST_E_DECLINED, "the actor declined to start"),
    ROW(UST_E_NO_DEVICE, "no such device"),
    ROW(UST_E_NO_WORKER, "the worker program is missing or of another release"),
    ROW(UST_E_DEVICE_FAILED, "the device has failed"),
    ROW(UST_E_DEVICE_MEMORY, "the device is out of memory"),
    ROW(UST_E_BAD_MODULE, "the module does not load"),
    ROW(UST_E_BAD_ARGUMENTS, "the arguments do not fit the kernel's parameters"),
    ROW(UST_E_BAD_SHAPE, "the launch shape is out of range"),
    ROW(UST_E_OUT_OF_RANGE, "the range lies outside its buffer"),
    ROW(UST_E_FREED, "the reference was freed"),
    ROW(UST_E_SEALED, "only a job of copies alone may write to sealed memory"),
    ROW(UST_E_SUSPECT, "a fault may have damaged the buffer"),
    ROW(UST_E_NOT_IDEMPOTENT, "a job that overwrites its own input is not idempotent"),
    ROW(UST_E_FAULT, "a kernel faulted"),
    ROW(UST_E_DEADLINE, "a job ran past its deadline"),
    ROW(UST_E_WORKER_LOST, "the worker was lost"),
    ROW(UST_E_CANCELLED, "cancelled"),
    ROW(UST_E_DRIVER, "the driver refused"),
    ROW(UST_E_COMPILE, "the source does not compile"),
    ROW(UST_E_OPERATION, "native code returned an error"),
    ROW(UST_E_UNGUARDABLE, "it cannot be guarded"),
    ROW(UST_E_DEPENDENCY, "a job that it depends on was not done"),
    ROW(UST_E_UNREACHABLE, "nobody is there"),
    ROW(UST_E_DENIED, "access is denied"),
};

static _Thread_local struct {
    ust_status status;
    const char *why;
} latest;

static const struct row *row_of(ust_status status) {
    static const struct row user = {"UST_E_USER", "a failure of the program's own"};
    static const struct row unknown = {"UST_E_UNKNOWN", "an unknown status"};
    if ((size_t)status < COUNT_OF(rows) && rows[status].name)
        return &rows[status];
    return (int)status >= UST_E_USER ? &user : &unknown;
}

const char *ust_status_name(ust_status status) {
    return row_of(status)->name;
}

const char *status_text(ust_status status) {
    return row_of(status)->text;
}

const char *ust_explain(ust_status status) {
    return latest.why && latest.status == status ? latest.why : row_of(status)->text;
}

ust_status ust_refuse(ust_status status, const char *why) {
    latest.status = status;
    latest.why = why;
    return status;
}
