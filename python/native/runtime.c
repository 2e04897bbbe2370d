#include "python/native/runtime.h"

#include <sys/socket.h>

#include <understudy/snapshot.h>

enum { MOST_ARGUMENTS = 64, MOST_ACTORS = 1 << 12, MOST_TICKETS = 4 * SLOTS };

bool runtime_is_open(const struct runtime *self) {
    if (self->pid != getpid())
        return raise_refusal(UST_E_FOREIGN,
                             "it belongs to the process that opened it, not to a fork");
    return self->device || raise_refusal(UST_E_SHUTDOWN, "it is closed");
}

int as_handle(PyObject *bytes, void *handle) {
    char *data = NULL;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(bytes, &data, &size))
        return 0;
    if (size != sizeof(ust_buffer))
        return raise_refusal(UST_E_INVALID, "it is not a handle") != NULL;
    memcpy(handle, data, sizeof(ust_buffer));
    return 1;
}

int as_slot(PyObject *number, void *slot) {
    size_t value = PyLong_AsSize_t(number);
    *(uint32_t *)slot = (uint32_t)value;
    if (value >= SLOTS && !PyErr_Occurred())
        raise_refusal(UST_E_INVALID, "it is not a slot");
    return value < SLOTS;
}

ust_address runtime_expect(struct runtime *self, uint32_t slot) {
    result_expect(self->results, slot);
    return UST_TO(self->collector, slot);
}

PyObject *runtime_accepted(struct runtime *self, uint32_t slot, ust_status status,
                           const void *handle) {
    if (status) {
        result_retract(self->results, slot);
        return raise_refusal(status, NULL);
    }
    return handle ? PyBytes_FromStringAndSize(handle, sizeof(ust_buffer)) : Py_NewRef(Py_None);
}

/* ---- Opening and closing ---- */

/* The library's threads never take the GIL, which an exiting interpreter would end them for. */
static void send_line(void *context, ust_log_level level, const char *line) {
    const struct runtime *self = context;
    struct iovec parts[] = {{&(char){(char)level}, 1}, {(char *)line, strlen(line)}};
    sendmsg(self->log, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
            MSG_DONTWAIT | MSG_NOSIGNAL);
}

static ust_status start(struct runtime *self, const ust_device_options *options, char *why,
                        size_t why_size) {
    ust_status status = ust_system_create(UST_SYSTEM(.threads = 1, .max_actors = MOST_ACTORS,
                                                     .max_tickets = MOST_TICKETS, .log = send_line,
                                                     .context = self),
                                          &self->system);
    if (!status)
        status =
            ust_spawn(self->system, UST_ACTOR(.receive = runtime_collect, .state = self->results),
                      &self->collector);
    if (status)
        snprintf(why, why_size, "%s", ust_explain(status));
    else
        status = ust_device_open(self->system, options, &self->batches_device, why, why_size);
    if (status) {
        ust_system_destroy(self->system);
        self->system = NULL;
    }
    return status;
}

static bool read_words(PyObject *tuple, const char **words) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MOST_ARGUMENTS)
        return raise_refusal(UST_E_LIMIT, "the interpreter has too many options");
    for (Py_ssize_t i = 0; i < count; i++)
        if (!(words[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i))))
            return false;
    return count >= 0;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    ust_device_options options =
        UST_INIT(ust_device_options, .max_pending = SLOTS, .shutdown_timeout = UST_NONE);
    const char *words[MOST_ARGUMENTS + 1] = {0};
    PyObject *arguments = NULL;
    int log = -1;
    if (!PyArg_ParseTuple(args, "isiIiliHyO", &log, &options.name, &options.backend,
                          &options.ordinal, &options.standbys, &options.spin, &options.guard,
                          &options.guard_required, &options.worker_path, &arguments) ||
        !read_words(arguments, words))
        return NULL;
    options.worker_arguments = *words ? words : NULL;
    struct runtime *self = (struct runtime *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->pid = getpid();
    self->log = log;
    if (!(self->results = results_create(options.spin))) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_DECREF(self);
        return NULL;
    }
    char why[512];
    PyThreadState *thread = PyEval_SaveThread();
    ust_status status = start(self, &options, why, sizeof why);
    PyEval_RestoreThread(thread);
    if (status) {
        Py_DECREF(self);
        return raise_refusal(status, why);
    }
    self->device = self->batches_device;
    return &self->base;
}

/* The device goes first, so that the collector hears how each request has ended. */
static void stop(struct runtime *self) {
    if (!self->device || self->pid != getpid())
        return;
    ust_actor device = ust_device_actor(self->device);
    self->device = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    (void)ust_stop(self->system, device, UST_OK);
    (void)ust_join(self->system, device, UST_FOREVER, NULL);
    ust_system_destroy(self->system);
    results_end_all(self->results, UST_E_SHUTDOWN);
    PyEval_RestoreThread(thread);
}

static PyObject *close_runtime(struct runtime *self, PyObject *unused) {
    (void)unused;
    stop(self);
    Py_RETURN_NONE;
}

static void destroy(struct runtime *self) {
    PyObject *type = (PyObject *)Py_TYPE(&self->base);
    stop(self);
    if (self->results && self->pid == getpid())
        results_destroy(self->results);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* ---- Results, which outlast the close ---- */

static PyObject *wait_for(struct runtime *self, PyObject *number) {
    uint32_t slot = 0;
    return as_slot(number, &slot) ? result_await(self->results, slot) : NULL;
}

static PyObject *watch(struct runtime *self, PyObject *number) {
    uint32_t slot = 0;
    if (!as_slot(number, &slot))
        return NULL;
    result_watch(self->results, slot);
    Py_RETURN_NONE;
}

static PyObject *is_busy(struct runtime *self, PyObject *unused) {
    (void)unused;
    return PyBool_FromLong(results_are_pending(self->results));
}

static PyObject *take_ended(struct runtime *self, PyObject *unused) {
    (void)unused;
    return results_take_listed(self->results);
}

static PyObject *fileno_of(struct runtime *self, PyObject *unused) {
    (void)unused;
    return PyLong_FromLong(self->results->news);
}

/* ---- Watching the device ---- */

static PyObject *query(struct runtime *self, PyObject *unused) {
    (void)unused;
    ust_device_info info = {.struct_size = sizeof info};
    if (!runtime_is_open(self))
        return NULL;
    ust_status status = ust_device_query(self->device, &info);
    if (status)
        return raise_refusal(status, NULL);
    const int32_t *pids = info.standby_pids;
    return Py_BuildValue("iiNkkkIIikkLL(iiii)", info.backend, info.health, python_text(info.name),
                         info.generation, info.memory, info.memory_used, info.pending,
                         info.standbys_ready, info.worker_pid, info.faults, info.contained,
                         (long long)info.lost_at, (long long)info.ready_at, pids[0], pids[1],
                         pids[2], pids[3]);
}

static PyObject *metrics(struct runtime *self, PyObject *unused) {
    (void)unused;
    ust_snapshot *snapshot = NULL;
    const char *text = NULL;
    if (!runtime_is_open(self))
        return NULL;
    ust_status status = ust_snapshot_take(self->system, &snapshot);
    if (!status)
        status = ust_snapshot_format(snapshot, UST_FORMAT_PROMETHEUS, &text, NULL);
    PyObject *result = status ? raise_refusal(status, NULL) : python_text(text);
    ust_snapshot_free(snapshot);
    return result;
}

static PyObject *revive(struct runtime *self, PyObject *unused) {
    (void)unused;
    if (!runtime_is_open(self))
        return NULL;
    ust_status status = ust_device_revive(self->device);
    return status ? raise_refusal(status, NULL) : Py_NewRef(Py_None);
}

#define METHOD(name, function, flags) \
    { name, (PyCFunction)(function), flags, NULL }

static PyMethodDef methods[] = {METHOD("close", close_runtime, METH_NOARGS),
                                METHOD("wait", wait_for, METH_O),
                                METHOD("watch", watch, METH_O),
                                METHOD("is_busy", is_busy, METH_NOARGS),
                                METHOD("take_ended", take_ended, METH_NOARGS),
                                METHOD("fileno", fileno_of, METH_NOARGS),
                                METHOD("query", query, METH_NOARGS),
                                METHOD("metrics", metrics, METH_NOARGS),
                                METHOD("revive", revive, METH_NOARGS),
                                METHOD("stream", runtime_stream, METH_NOARGS),
                                METHOD("load", runtime_load, METH_VARARGS),
                                METHOD("compile", runtime_compile, METH_VARARGS),
                                METHOD("free_module", runtime_free_module, METH_O),
                                METHOD("find", runtime_find, METH_VARARGS),
                                METHOD("guarding", runtime_guarding, METH_O),
                                METHOD("allocate", runtime_allocate, METH_VARARGS),
                                METHOD("map", runtime_map, METH_VARARGS),
                                METHOD("restore", runtime_restore, METH_O),
                                METHOD("free_buffer", runtime_free_buffer, METH_O),
                                METHOD("submit", runtime_submit, METH_VARARGS),
                                METHOD("cancel", runtime_cancel, METH_VARARGS),
                                METHOD("aim", runtime_aim, METH_VARARGS),
                                METHOD("call", runtime_call, METH_VARARGS),
                                METHOD("batcher", runtime_batcher, METH_VARARGS),
                                METHOD("call_in_batch", runtime_call_in_batch, METH_VARARGS),
                                {0}};

PyType_Spec runtime_spec = {
    .name = "understudy._native.Runtime",
    .basicsize = sizeof(struct runtime),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}}};
