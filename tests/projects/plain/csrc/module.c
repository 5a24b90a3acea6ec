#include <Python.h>

#include "value.h"

static PyObject* value(PyObject* self, PyObject* unused) {
  return PyLong_FromLong(VALUE * SCALE + OFFSET);
}

static PyMethodDef methods[] = {{"value", value, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};

PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
