/* The native module that a Python worker loads. Each operation calls the method of that name of
 * understudy._worker.Worker, which returns the operation's code. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>

#include <understudy/native.h>

#include "python/native/slots.h"

enum { WORKER_BROKE = -1 };

/* Takes over `result`. An exception that gets this far is not of the object's own code. */
static int leave(ust_native_call *call, PyGILState_STATE lock, PyObject *result) {
    int code = result ? (int)PyLong_AsLong(result) : WORKER_BROKE;
    if (PyErr_Occurred()) {
        snprintf(call->why, call->why_size, "see the worker's stderr");
        PyErr_WriteUnraisable(call->state);
    }
    Py_XDECREF(result);
    PyGILState_Release(lock);
    return code;
}

static int make_worker(ust_native_call *call) {
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("understudy._fork_server");
    call->state =
        module ? PyObject_CallMethod(module, "make_worker", "i", call->backend == UST_BACKEND_CUDA)
               : NULL;
    Py_XDECREF(module);
    return leave(call, lock, call->state ? PyLong_FromLong(0) : NULL);
}

UST_NATIVE_MODULE(make_worker, NULL, NULL);

/* The first argument of each is the sealed buffer. */
#define SEALED UST_NATIVE_ARG(unsigned long long, 0)

UST_NATIVE_OPERATION(set_up, sizeof(void *)) {
    PyGILState_STATE lock = PyGILState_Ensure();
    return leave(call, lock, PyObject_CallMethod(call->state, "set_up", "K", SEALED));
}

UST_NATIVE_OPERATION(call, sizeof(void *), sizeof(int), sizeof(int)) {
    PyGILState_STATE lock = PyGILState_Ensure();
    return leave(call, lock,
                 PyObject_CallMethod(call->state, "call", "Kii", SEALED, UST_NATIVE_ARG(int, 1),
                                     UST_NATIVE_ARG(int, 2)));
}

UST_NATIVE_OPERATION(batch, sizeof(void *), sizeof(struct batch_slots)) {
    const struct batch_slots *batch = call->args[1];
    PyGILState_STATE lock = PyGILState_Ensure();
    return leave(call, lock,
                 PyObject_CallMethod(call->state, "batch", "Ky#", SEALED, batch->slots,
                                     (Py_ssize_t)(batch->count * sizeof *batch->slots)));
}
