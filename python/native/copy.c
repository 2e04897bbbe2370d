/* A large copy, on two threads: one core cannot use all of the memory's bandwidth. */
#include "python/native/binding.h"

#include "base/thread.h"

enum { LEAST_SHARED = 8 << 20 };

struct part {
    char *to;
    const char *from;
    size_t size;
};

static void *copy_part(void *argument) {
    const struct part *part = argument;
    memcpy(part->to, part->from, part->size);
    return NULL;
}

static void copy_in_halves(struct part whole) {
    size_t half = whole.size / 2;
    struct part second = {whole.to + half, whole.from + half, whole.size - half};
    pthread_t helper;
    bool is_shared =
        whole.size >= LEAST_SHARED && !thread_start(&helper, "ust-copy", 0, copy_part, &second);
    whole.size = is_shared ? half : whole.size;
    copy_part(&whole);
    if (is_shared)
        pthread_join(helper, NULL);
}

PyObject *mapping_copy(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer to, from;
    if (!PyArg_ParseTuple(args, "w*y*", &to, &from))
        return NULL;
    bool fits = to.len == from.len;
    PyThreadState *thread = PyEval_SaveThread();
    if (fits)
        copy_in_halves((struct part){to.buf, from.buf, (size_t)from.len});
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&to);
    PyBuffer_Release(&from);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the sizes differ");
}
