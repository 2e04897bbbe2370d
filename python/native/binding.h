/* What every file of the extension starts with: Python's stable ABI, and the parts of the module.
 */
#ifndef PYTHON_BINDING_H
#define PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <understudy/understudy.h>

extern PyType_Spec mapping_spec, runtime_spec;

/* memory.c. Takes over the mapping, also on failure. */
PyObject *mapping_adopt(PyTypeObject *type, void *data, size_t size);
PyObject *mapping_create_file(PyObject *module, PyObject *size);
PyObject *mapping_discard(PyObject *module, PyObject *args);

/* copy.c */
PyObject *mapping_copy(PyObject *module, PyObject *args);

/* fork_server.c */
PyObject *fork_server_serve(PyObject *module, PyObject *load);

/* module.c */
struct module_state {
    PyObject *memory_type;
};
/* Raises the package's exception for a refused call, and returns NULL. `why` may be NULL. */
PyObject *raise_refusal(ust_status status, const char *why);
/* Bytes that are not UTF-8 are escaped. */
PyObject *python_text(const char *bytes);

#endif
