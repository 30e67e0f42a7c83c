/* Requests, which hold their buffers until they have been ended or their job has. */
#include "native.h"

struct request *new_request(struct job *job, PyObject *buffers)
{
    struct request *request = (struct request *)PyType_GenericAlloc(&request_type, 0);
    if (!request)
        return NULL;
    request->job = (struct job *)Py_NewRef(job);
    request->buffers = Py_NewRef(buffers);
    if (PySet_Add(job->requests, (PyObject *)request) < 0)
        Py_CLEAR(request);
    return request;
}

static void release_if_ended(struct request *request)
{
    if (request->handle)
        return;
    Py_CLEAR(request->buffers);
    PySet_Discard(request->job->requests, (PyObject *)request);
}

PyObject *settle_request(struct request *request, bool has_started)
{
    release_if_ended(request);
    if (!has_started)
        Py_CLEAR(request);
    return (PyObject *)request;
}

static struct request *request_at(PyObject *tuple, Py_ssize_t index)
{
    return (struct request *)PyTuple_GET_ITEM(tuple, index);
}

/* Returns how many of the requests it has claimed. If those are not all, it has raised. */
static Py_ssize_t claim(PyObject *requests, tutti_request **handles)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(requests); i++) {
        struct request *request = request_at(requests, i);
        if (Py_TYPE(request) != &request_type || request->job != request_at(requests, 0)->job) {
            refuse("the requests must be of one job");
            return i;
        }
        if (request->is_busy) {
            refuse("a request is listed twice, or another thread waits for it");
            return i;
        }
        request->is_busy = true;
        handles[i] = request->handle;
    }
    return PyTuple_GET_SIZE(requests);
}

/* Takes a tuple that is not empty, and seconds. The package sees from `is_ended` which has ended.
 */
PyObject *wait_for_any(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *requests = NULL;
    double seconds = 0;
    if (!PyArg_ParseTuple(arguments, "O!d", &PyTuple_Type, &requests, &seconds))
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(requests);
    tutti_request **handles = PyMem_Calloc(count, sizeof(tutti_request *));
    if (!handles)
        return PyErr_NoMemory();
    Py_ssize_t claimed = claim(requests, handles);
    struct job *job = claimed > 0 && (size_t)claimed == count ? request_at(requests, 0)->job : NULL;
    PyThreadState *thread = job ? enter_job(job) : NULL;
    if (thread)
        leave_job(job, thread, tutti_waitany(count, handles, seconds, &(size_t){0}));
    for (Py_ssize_t i = 0; i < claimed; i++) {
        request_at(requests, i)->is_busy = false;
        request_at(requests, i)->handle = handles[i];
        release_if_ended(request_at(requests, i));
    }
    PyMem_Free(handles);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *cancel(struct request *request, PyObject *unused)
{
    (void)unused;
    if (request->is_busy)
        return refuse("another thread waits for the request");
    tutti_status status = request->job->world ? tutti_cancel(request->handle) : TUTTI_OK;
    return status == TUTTI_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *is_ended(struct request *request, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(!request->handle);
}

static PyObject *envelope(struct request *request, PyObject *unused)
{
    (void)unused;
    return Py_BuildValue("in", request->sender, (Py_ssize_t)request->received);
}

static void free_request(PyObject *object)
{
    struct request *request = (struct request *)object;
    Py_XDECREF(request->buffers);
    Py_DECREF(request->job);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    {"cancel", METHOD(cancel), METH_NOARGS, NULL},
    {"envelope", METHOD(envelope), METH_NOARGS, NULL},
    {"is_ended", METHOD(is_ended), METH_NOARGS, NULL},
    {0},
};

PyTypeObject request_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tutti._native.Request",
    .tp_basicsize = sizeof(struct request),
    .tp_dealloc = free_request,
    .tp_methods = methods,
};
