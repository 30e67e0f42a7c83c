/* Starts and ends a job, and keeps it from ending while another thread is in one of its calls. */
#include "native.h"

#include <unistd.h>

/* A signal handler runs within the call that it interrupts. */
static _Thread_local int calls_of_this_thread;

static PyObject *raise_with(tutti_status status, const char *text)
{
    PyObject *errors = PyImport_ImportModule("tutti._errors");
    PyObject *error = errors ? PyObject_CallMethod(errors, "error_for", "is", status, text) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    return NULL;
}

PyObject *refuse(const char *reason)
{
    return raise_with(TUTTI_ERR_ARGUMENT, reason);
}

/* An exception that is already there, such as KeyboardInterrupt, is why the call has failed. */
PyObject *raise_status(tutti_status status)
{
    return PyErr_Occurred() ? NULL : raise_with(status, tutti_last_error());
}

PyThreadState *enter_job(struct job *job)
{
    if (!job->world) {
        refuse("the job has ended");
        return NULL;
    }
    job->calls++;
    calls_of_this_thread++;
    return PyEval_SaveThread();
}

bool leave_job(struct job *job, PyThreadState *thread, tutti_status status)
{
    PyEval_RestoreThread(thread);
    job->calls--;
    calls_of_this_thread--;
    if (status != TUTTI_OK)
        raise_status(status);
    return !PyErr_Occurred();
}

/* Python runs its signal handlers on the main thread alone. What they raise stays with that thread,
 * for whoever made the call to find. */
static int must_interrupt(void *context)
{
    const struct job *job = context;
    if (job->interrupts_all || gettid() != getpid())
        return job->interrupts_all;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(gil);
    return has_raised;
}

/* The Python functions behind a tutti_group. `fetch` may be None. */
struct gatherer {
    PyObject *allgather;
    PyObject *fetch;
    size_t size;
};

/* It takes over `records`, which is NULL after an exception. Returns 0 if they are what was wanted.
 */
static int take_records(PyObject *records, void *place, size_t bytes)
{
    bool fits = records &&
                (!place || (PyBytes_Check(records) && (size_t)PyBytes_GET_SIZE(records) == bytes));
    if (fits && place)
        memcpy(place, PyBytes_AS_STRING(records), bytes);
    Py_XDECREF(records);
    return !fits;
}

static int gather_in_python(const void *mine, void *all, size_t bytes, void *context)
{
    const struct gatherer *gatherer = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    int result =
        PyErr_Occurred() ||
        take_records(PyObject_CallFunction(gatherer->allgather, "y#", mine, (Py_ssize_t)bytes), all,
                     gatherer->size * bytes);
    PyGILState_Release(gil);
    return result;
}

static int fetch_in_python(int first, int count, void *records, size_t bytes, void *context)
{
    const struct gatherer *gatherer = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    int result =
        PyErr_Occurred() || take_records(PyObject_CallFunction(gatherer->fetch, "ii", first, count),
                                         records, (size_t)count * bytes);
    PyGILState_Release(gil);
    return result;
}

/* The strings belong to the tuple. The caller frees the list, which ends with NULL. */
static const char **list_settings(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    const char **settings = PyMem_Calloc((size_t)count + 1, sizeof *settings);
    if (!settings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; settings && i < count; i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "s", &settings[i])) {
            PyMem_Free(settings);
            return NULL;
        }
    }
    return settings;
}

static PyObject *join(struct job *job, const tutti_options *options)
{
    tutti_comm *world = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tutti_status status = tutti_init(options, &world);
    PyEval_RestoreThread(thread);
    job->world = world;
    PyObject *comm = status == TUTTI_OK ? new_comm(job, world) : raise_status(status);
    if (!comm && world)
        tutti_drop(world);
    return comm;
}

PyObject *start_job(PyObject *module, PyObject *arguments)
{
    (void)module;
    tutti_options options = {sizeof options, .interrupt = must_interrupt};
    PyObject *settings = NULL;
    struct gatherer gatherer = {NULL, NULL, 0};
    int has_thread = 0;
    if (!PyArg_ParseTuple(arguments, "iizOOO!p", &options.rank, &options.size, &options.address,
                          &gatherer.allgather, &gatherer.fetch, &PyTuple_Type, &settings,
                          &has_thread))
        return NULL;
    tutti_group group = {sizeof group, options.rank,
                         options.size, gather_in_python,
                         &gatherer,    gatherer.fetch == Py_None ? NULL : fetch_in_python};
    gatherer.size = (size_t)options.size;
    if (gatherer.allgather != Py_None)
        options = (tutti_options){sizeof options, &group, .interrupt = must_interrupt};
    options.flags = has_thread ? TUTTI_WITH_PROGRESS_THREAD : 0;

    struct job *job = (struct job *)PyType_GenericAlloc(&job_type, 0);
    if (!job)
        return NULL;
    options.interrupt_context = job;
    job->requests = PySet_New(NULL);
    options.settings = job->requests ? list_settings(settings) : NULL;
    PyObject *comm = options.settings ? join(job, &options) : NULL;
    PyMem_Free((void *)options.settings);
    Py_DECREF(job);
    return comm;
}

static PyObject *interrupt_all(struct job *job, PyObject *unused)
{
    (void)unused;
    job->interrupts_all = true;
    Py_RETURN_NONE;
}

static void await_other_threads(struct job *job)
{
    job->interrupts_all = true;
    while (job->calls > 0) {
        PyThreadState *thread = PyEval_SaveThread();
        usleep(1000);
        PyEval_RestoreThread(thread);
    }
    job->interrupts_all = false;
}

static PyObject *end(struct job *job, PyObject *must_drop)
{
    tutti_comm *world = job->world;
    if (!world)
        Py_RETURN_NONE;
    if (calls_of_this_thread > 0)
        return refuse(
            "a signal handler cannot end a job whose call it has interrupted; let it raise "
            "an exception instead");
    job->world = NULL;
    await_other_threads(job);
    PyThreadState *thread = PyEval_SaveThread();
    tutti_status status = must_drop == Py_True ? tutti_drop(world) : tutti_finalize(world);
    PyEval_RestoreThread(thread);
    if (status != TUTTI_OK)
        raise_status(status);
    PySet_Clear(job->requests);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static void free_job(PyObject *job)
{
    Py_XDECREF(((struct job *)job)->requests);
    Py_TYPE(job)->tp_free(job);
}

static PyMethodDef methods[] = {
    {"end", METHOD(end), METH_O, NULL},
    {"interrupt_all", METHOD(interrupt_all), METH_NOARGS, NULL},
    {0},
};

PyTypeObject job_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tutti._native.Job",
    .tp_basicsize = sizeof(struct job),
    .tp_dealloc = free_job,
    .tp_methods = methods,
};
