/* Runtime: a system with one device, and the actor that collects its completions.
 *
 * Every call on the system is made with the GIL, except the open and the close. The close first
 * clears `device`, so no other thread is in the library by then. */
#ifndef PYTHON_RUNTIME_H
#define PYTHON_RUNTIME_H

#include "python/native/results.h"

/* How the methods of a supervised object become jobs. Written once, before the first call. */
struct target {
    ust_stream stream;
    ust_kernel call, batch;
    ust_buffer sealed; /* zeroed if there is none */
};

struct runtime {
    PyObject base;
    ust_system *system;
    ust_device *device;         /* NULL once it closes */
    ust_device *batches_device; /* stays, for the batchers' thread */
    ust_actor collector;
    struct results *results;
    struct target target;
    pid_t pid;
    int log; /* the caller's, until the close */
};

/* runtime.c */
/* False raises: it is closed, or this is a forked child. */
bool runtime_is_open(const struct runtime *self);
/* Converters for "O&". A handle of any kind is its bytes. */
int as_handle(PyObject *bytes, void *handle);
int as_slot(PyObject *number, void *slot);
/* Marks the slot as in flight, and gives the address for its completion. */
ust_address runtime_expect(struct runtime *self, uint32_t slot);
/* With what the request returned: the handle if one is given, or else None; or NULL if it raises.
 */
PyObject *runtime_accepted(struct runtime *self, uint32_t slot, ust_status status,
                           const void *handle);

/* resources.c */
PyObject *runtime_stream(struct runtime *self, PyObject *unused);
PyObject *runtime_load(struct runtime *self, PyObject *args);
PyObject *runtime_compile(struct runtime *self, PyObject *args);
PyObject *runtime_free_module(struct runtime *self, PyObject *module);
PyObject *runtime_find(struct runtime *self, PyObject *args);
PyObject *runtime_guarding(struct runtime *self, PyObject *kernel);
PyObject *runtime_allocate(struct runtime *self, PyObject *args);
PyObject *runtime_map(struct runtime *self, PyObject *args);
PyObject *runtime_restore(struct runtime *self, PyObject *buffer);
PyObject *runtime_free_buffer(struct runtime *self, PyObject *buffer);

/* jobs.c */
PyObject *runtime_submit(struct runtime *self, PyObject *args);
PyObject *runtime_cancel(struct runtime *self, PyObject *args);

/* calls.c */
PyObject *runtime_aim(struct runtime *self, PyObject *args);
PyObject *runtime_call(struct runtime *self, PyObject *args);
PyObject *runtime_batcher(struct runtime *self, PyObject *args);
PyObject *runtime_call_in_batch(struct runtime *self, PyObject *args);
/* The collector's handler, whose state is the results. */
ust_status runtime_collect(ust_system *system, void *state, const ust_message *message);

#endif
