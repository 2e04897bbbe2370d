/* From tuples to a job. The library checks its limits, so this takes any number of anything. */
#include "python/native/runtime.h"

/* Of a buffer; or else the bytes of a value, which the tuple keeps. */
static bool read_arg(PyObject *given, ust_arg *arg) {
    *arg = (ust_arg){.struct_size = sizeof *arg};
    if (PyBytes_Check(given)) {
        arg->value = PyBytes_AsString(given);
        arg->size = (size_t)PyBytes_Size(given);
        return true;
    }
    return PyArg_ParseTuple(given, "iO&kk", &arg->access, as_handle, &arg->buffer, &arg->offset,
                            &arg->size);
}

/* The caller frees `*args`, also on failure. */
static bool read_args(PyObject *given, const ust_arg **args, size_t *count) {
    *count = (size_t)PyTuple_Size(given);
    ust_arg *read = PyMem_Calloc(*count, sizeof *read);
    if (!(*args = read))
        return PyErr_NoMemory();
    for (size_t i = 0; i < *count; i++)
        if (!read_arg(PyTuple_GetItem(given, (Py_ssize_t)i), &read[i]))
            return false;
    return true;
}

static bool read_step(PyObject *given, ust_step *step) {
    PyObject *rest = NULL;
    PyObject *args = NULL;
    PyObject *further = NULL;
    ust_dim3 *grid = &step->grid, *block = &step->block;
    step->struct_size = sizeof *step;
    if (!PyArg_ParseTuple(given, "iO", &step->kind, &rest))
        return false;
    if (step->kind != UST_STEP_LAUNCH)
        return PyArg_ParseTuple(rest, "kO&k|O&k", &step->size, as_handle, &step->to,
                                &step->to_offset, as_handle, &step->from, &step->from_offset);
    return PyArg_ParseTuple(rest, "O&(III)(III)IO!O!", as_handle, &step->kernel, &grid->x, &grid->y,
                            &grid->z, &block->x, &block->y, &block->z, &step->shared_bytes,
                            &PyTuple_Type, &args, &PyTuple_Type, &further) &&
           read_args(args, &step->args, &step->arg_count) &&
           read_args(further, &step->further, &step->further_count);
}

PyObject *runtime_submit(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    ust_stream stream;
    PyObject *given = NULL;
    int idempotent = 0, alone = 0, warm_up = 0;
    long long deadline = 0;
    if (!PyArg_ParseTuple(args, "O&O&O!pppL", as_slot, &slot, as_handle, &stream, &PyTuple_Type,
                          &given, &idempotent, &alone, &warm_up, &deadline))
        return NULL;
    size_t count = (size_t)PyTuple_Size(given);
    ust_step *steps = PyMem_Calloc(count, sizeof *steps);
    if (!steps)
        return PyErr_NoMemory();
    bool is_read = true;
    for (size_t i = 0; is_read && i < count; i++)
        is_read = read_step(PyTuple_GetItem(given, (Py_ssize_t)i), &steps[i]);
    PyObject *result = NULL;
    if (is_read && runtime_is_open(self)) {
        const ust_job *job = UST_JOB(.steps = steps, .step_count = count, .idempotent = idempotent,
                                     .alone = alone, .warm_up = warm_up, .deadline = deadline);
        result = runtime_accepted(
            self, slot, ust_submit(self->device, stream, job, runtime_expect(self, slot)), NULL);
    }
    for (size_t i = 0; i < count; i++) {
        PyMem_Free((void *)steps[i].args);
        PyMem_Free((void *)steps[i].further);
    }
    PyMem_Free(steps);
    return result;
}

PyObject *runtime_cancel(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    int running = 0;
    if (!PyArg_ParseTuple(args, "O&p", as_slot, &slot, &running))
        return NULL;
    return PyBool_FromLong(self->device && self->pid == getpid() &&
                           !ust_job_cancel(self->device, UST_TO(self->collector, slot),
                                           running ? UST_CANCEL_RUNNING : UST_CANCEL_UNSTARTED));
}
