/* A runtime's streams, modules, kernels and buffers. */
#include "python/native/runtime.h"

#include <sys/mman.h>

static PyObject *none_or_raise(ust_status status) {
    return status ? raise_refusal(status, NULL) : Py_NewRef(Py_None);
}

PyObject *runtime_stream(struct runtime *self, PyObject *unused) {
    (void)unused;
    ust_stream stream;
    if (!runtime_is_open(self))
        return NULL;
    ust_status status = ust_stream_create(self->device, &stream);
    return status ? raise_refusal(status, NULL)
                  : PyBytes_FromStringAndSize((char *)&stream, sizeof stream);
}

PyObject *runtime_load(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    ust_image image = {.struct_size = sizeof image};
    Py_ssize_t size = 0;
    ust_module module;
    if (!PyArg_ParseTuple(args, "O&y#i", as_slot, &slot, &image.data, &size, &image.guard) ||
        !runtime_is_open(self))
        return NULL;
    image.size = (size_t)size;
    ust_status status =
        ust_module_load_image(self->device, &image, runtime_expect(self, slot), &module);
    return runtime_accepted(self, slot, status, &module);
}

PyObject *runtime_compile(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    const char *options[UST_MAX_SOURCE_OPTIONS + 2] = {
        0}; /* one too many, for the library to refuse */
    ust_source source = UST_INIT(ust_source, .options = options);
    PyObject *given = NULL;
    ust_module module;
    if (!PyArg_ParseTuple(args, "O&ssO!i", as_slot, &slot, &source.text, &source.name,
                          &PyTuple_Type, &given, &source.guard))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(given) && i <= UST_MAX_SOURCE_OPTIONS; i++)
        if (!PyArg_Parse(PyTuple_GetItem(given, i), "s", &options[i]))
            return NULL;
    if (!runtime_is_open(self))
        return NULL;
    ust_status status =
        ust_module_compile(self->device, &source, runtime_expect(self, slot), &module);
    return runtime_accepted(self, slot, status, &module);
}

PyObject *runtime_free_module(struct runtime *self, PyObject *module) {
    ust_module handle;
    return as_handle(module, &handle) && runtime_is_open(self)
               ? none_or_raise(ust_module_free(self->device, handle))
               : NULL;
}

PyObject *runtime_find(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    ust_module module;
    const char *name = NULL;
    ust_kernel kernel;
    if (!PyArg_ParseTuple(args, "O&O&s", as_slot, &slot, as_handle, &module, &name) ||
        !runtime_is_open(self))
        return NULL;
    ust_status status =
        ust_kernel_find(self->device, module, name, runtime_expect(self, slot), &kernel);
    return runtime_accepted(self, slot, status, &kernel);
}

PyObject *runtime_guarding(struct runtime *self, PyObject *kernel) {
    ust_kernel handle;
    ust_kernel_info info = {.struct_size = sizeof info};
    if (!as_handle(kernel, &handle) || !runtime_is_open(self))
        return NULL;
    ust_status status = ust_kernel_query(self->device, handle, &info);
    return status ? raise_refusal(status, NULL) : PyBool_FromLong(info.guarded);
}

PyObject *runtime_allocate(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    ust_memory memory = UST_MEMORY_DEVICE;
    Py_ssize_t size = 0;
    ust_buffer buffer;
    if (!PyArg_ParseTuple(args, "O&in", as_slot, &slot, &memory, &size) || !runtime_is_open(self))
        return NULL;
    ust_status status =
        ust_buffer_alloc(self->device, memory, (size_t)size, runtime_expect(self, slot), &buffer);
    return runtime_accepted(self, slot, status, &buffer);
}

/* A second mapping of a host buffer's pages, since an array may outlast the buffer and the device.
 */
PyObject *runtime_map(struct runtime *self, PyObject *args) {
    ust_buffer buffer;
    Py_ssize_t size = 0;
    void *data = NULL;
    if (!PyArg_ParseTuple(args, "O&n", as_handle, &buffer, &size) || !runtime_is_open(self))
        return NULL;
    ust_status status = ust_buffer_data(self->device, buffer, &data);
    if (status)
        return raise_refusal(status, NULL);
    const struct module_state *state = PyType_GetModuleState(Py_TYPE(&self->base));
    size_t mapped = size ? (size_t)size : 1;
    return mapping_adopt((PyTypeObject *)state->memory_type,
                         mremap(data, 0, mapped, MREMAP_MAYMOVE), mapped);
}

PyObject *runtime_restore(struct runtime *self, PyObject *buffer) {
    ust_buffer handle;
    return as_handle(buffer, &handle) && runtime_is_open(self)
               ? none_or_raise(ust_buffer_restore(self->device, handle))
               : NULL;
}

PyObject *runtime_free_buffer(struct runtime *self, PyObject *buffer) {
    ust_buffer handle;
    return as_handle(buffer, &handle) && runtime_is_open(self)
               ? none_or_raise(ust_buffer_free(self->device, handle))
               : NULL;
}
