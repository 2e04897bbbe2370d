/* An interpreter as a device's spawner, and so each of its forks as a worker. */
#include "python/native/binding.h"

#include "gpu/ipc/orders.h"
#include "gpu/worker/server.h"

/* The spawner runs no Python after this, so one preparation serves all its forks. */
static bool call_load(void *load) {
    PyObject *result = PyObject_CallNoArgs(load);
    bool loaded = result == Py_True;
    Py_XDECREF(result);
    if (loaded)
        PyOS_BeforeFork();
    return loaded;
}

PyObject *fork_server_serve(PyObject *module, PyObject *load) {
    (void)module;
    if (!spawner_serve_loaded(call_load, load))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    PyOS_AfterFork_Child();
    PyEval_SaveThread(); /* the object's own threads run between calls */
    _exit(server_run(WORKER_SOCKET, NULL, &cuda_backend, &host_backend));
}
