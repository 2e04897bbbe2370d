/* Memory: a mapping that lasts as long as any view of it. Unlike an mmap object it holds no
 * descriptor, and it can leave its file while it has views. */
#include "python/native/binding.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/compiler.h"
#include "base/descriptor.h"
#include "base/fd.h"

struct memory {
    PyObject base;
    void *data;
    size_t size;
    bool is_read_only;
    Py_ssize_t views;
};

PyObject *mapping_adopt(PyTypeObject *type, void *data, size_t size) {
    if (data == MAP_FAILED)
        return errno == ENOMEM ? PyErr_NoMemory() : PyErr_SetFromErrno(PyExc_OSError);
    struct memory *self = (struct memory *)PyType_GenericAlloc(type, 0);
    if (!self) {
        munmap(data, size);
        return NULL;
    }
    self->data = data;
    self->size = size;
    return &self->base;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    int fd = -1;
    long long offset = 0;
    Py_ssize_t size = 0;
    int mode = 0;
    if (!PyArg_ParseTuple(args, "iLnC", &fd, &offset, &size, &mode))
        return NULL;
    void *data = mmap(NULL, (size_t)size, mode == 'r' ? PROT_READ : PROT_READ | PROT_WRITE,
                      mode == 'c' ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED, fd, offset);
    PyObject *self = mapping_adopt(type, data, (size_t)size);
    if (self)
        ((struct memory *)self)->is_read_only = mode == 'r';
    return self;
}

static void destroy(struct memory *self) {
    PyObject *type = (PyObject *)Py_TYPE(&self->base);
    munmap(self->data, self->size);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int lend(struct memory *self, Py_buffer *view, int flags) {
    int failed = PyBuffer_FillInfo(view, &self->base, self->data, (Py_ssize_t)self->size,
                                   self->is_read_only, flags);
    self->views += !failed;
    return failed;
}

static void take_back(struct memory *self, Py_buffer *view) {
    (void)view;
    self->views--;
}

static Py_ssize_t length(struct memory *self) {
    return (Py_ssize_t)self->size;
}

static PyObject *detach_if_viewed(struct memory *self, PyObject *used) {
    size_t size = PyLong_AsSize_t(used);
    if (PyErr_Occurred())
        return NULL;
    if (!self->views)
        Py_RETURN_FALSE;
    void *own = mmap(NULL, self->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (own == MAP_FAILED)
        return PyErr_NoMemory();
    memcpy(own, self->data, size < self->size ? size : self->size);
    if (mremap(own, self->size, self->size, MREMAP_MAYMOVE | MREMAP_FIXED, self->data) ==
        MAP_FAILED) {
        munmap(own, self->size);
        return PyErr_NoMemory();
    }
    Py_RETURN_TRUE;
}

/* A page that has been written is the process's own, and no longer the file's. */
static PyObject *may_be_written(struct memory *self, PyObject *unused) {
    (void)unused;
    enum { FILE_BIT = 61, SWAPPED_BIT = 62 /* and 63 is "present" */, AT_ONCE = 2048 };
    uint64_t entries[AT_ONCE];
    size_t page = (size_t)getpagesize();
    size_t next = (uintptr_t)self->data / page, end = next + round_up(self->size, page) / page;
    int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool may = false;
    for (size_t count = 0; !may && next < end; next += count) {
        count = MIN(end - next, AT_ONCE);
        size_t size = count * sizeof *entries;
        may = pread(map, entries, size, (off_t)(next * sizeof *entries)) != (ssize_t)size;
        for (size_t i = 0; !may && i < count; i++)
            may = entries[i] >> SWAPPED_BIT && !(entries[i] >> FILE_BIT & 1);
    }
    fd_close(&map);
    return PyBool_FromLong(may);
}

/* Not every build of Python has os.memfd_create. */
PyObject *mapping_create_file(PyObject *module, PyObject *size) {
    (void)module;
    size_t bytes = PyLong_AsSize_t(size);
    if (PyErr_Occurred())
        return NULL;
    int fd = memfd_of_size("understudy-calls", bytes);
    return fd < 0 ? raise_refusal(memfd_refusal(), NULL) : PyLong_FromLong(fd);
}

PyObject *mapping_discard(PyObject *module, PyObject *args) {
    (void)module;
    int fd = -1;
    long long offset = 0, size = 0;
    if (!PyArg_ParseTuple(args, "iLL", &fd, &offset, &size))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size); /* or they stay */
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"detach_if_viewed", (PyCFunction)detach_if_viewed, METH_O, NULL},
                                {"may_be_written", (PyCFunction)may_be_written, METH_NOARGS, NULL},
                                {0}};

PyType_Spec mapping_spec = {.name = "understudy._native.Memory",
                            .basicsize = sizeof(struct memory),
                            .flags = Py_TPFLAGS_DEFAULT,
                            .slots = (PyType_Slot[]){{Py_tp_new, create},
                                                     {Py_tp_dealloc, destroy},
                                                     {Py_tp_methods, methods},
                                                     {Py_sq_length, length},
                                                     {Py_bf_getbuffer, lend},
                                                     {Py_bf_releasebuffer, take_back},
                                                     {0}}};
