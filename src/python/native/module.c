#include "native.h"

static PyObject *address_of(PyObject *module, PyObject *view)
{
    (void)module;
    if (!PyMemoryView_Check(view))
        return refuse("that is no memoryview");
    return PyLong_FromVoidPtr(PyMemoryView_GET_BUFFER(view)->buf);
}

static PyObject *version(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    return PyUnicode_FromString(tutti_version());
}

static PyMethodDef functions[] = {
    {"address_of", address_of, METH_O, NULL},
    {"start_job", start_job, METH_VARARGS, NULL},
    {"version", version, METH_NOARGS, NULL},
    {"wait_for_any", wait_for_any, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tutti._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddType(module, &job_type) < 0 || PyModule_AddType(module, &comm_type) < 0 ||
         PyModule_AddType(module, &request_type) < 0))
        Py_CLEAR(module);
    return module;
}
