/* understudy._native, which _native.pyi describes. */
#include "python/native/binding.h"

#include "python/native/slots.h"

PyObject *python_text(const char *bytes) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "backslashreplace");
}

PyObject *raise_refusal(ust_status status, const char *why) {
    PyObject *words = python_text(why ? why : ust_explain(status));
    PyObject *errors = words ? PyImport_ImportModule("understudy._errors") : NULL;
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "of_refusal", "sO", ust_status_name(status), words)
               : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(words);
    return NULL;
}

static int fill(PyObject *module) {
    struct module_state *state = PyModule_GetState(module);
    PyObject *runtime = PyType_FromModuleAndSpec(module, &runtime_spec, NULL);
    state->memory_type = runtime ? PyType_FromSpec(&mapping_spec) : NULL;
    bool failed = !state->memory_type || PyModule_AddObjectRef(module, "Runtime", runtime) ||
                  PyModule_AddObjectRef(module, "Memory", state->memory_type) ||
                  PyModule_AddIntMacro(module, SLOTS) ||
                  PyModule_AddIntMacro(module, MOST_IN_BATCH);
    Py_XDECREF(runtime);
    return failed ? -1 : 0;
}

static void release(void *module) {
    struct module_state *state = PyModule_GetState(module);
    Py_CLEAR(state->memory_type);
}

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "understudy._native",
    .m_size = sizeof(struct module_state),
    .m_methods = (PyMethodDef[]){{"serve", fork_server_serve, METH_O, NULL},
                                 {"create_file", mapping_create_file, METH_O, NULL},
                                 {"copy", mapping_copy, METH_VARARGS, NULL},
                                 {"discard", mapping_discard, METH_VARARGS, NULL},
                                 {0}},
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, fill}, {0}},
    .m_free = release};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
