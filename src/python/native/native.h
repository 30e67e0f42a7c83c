/* The module tutti._native holds what Python cannot: the handles, the release of the GIL, and the
 * hook for Ctrl-C. It trusts its caller, the package, to have checked all buffers and their sizes.
 */
#ifndef TT_PYTHON_NATIVE_H
#define TT_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <tutti.h>

/* The GIL guards the fields of these three, but for the atomic one. */
struct job {
    PyObject base;
    tutti_comm *world; /* NULL once the job is ending */
    int calls;         /* that have released the GIL */
    atomic_bool interrupts_all;
    PyObject *requests; /* a set that keeps the unfinished ones, and so their buffers, alive */
};

struct comm {
    PyObject base;
    struct job *job;
    tutti_comm *handle; /* NULL once it has been freed */
    bool is_busy;
};

struct request {
    PyObject base;
    struct job *job;
    tutti_request *handle; /* NULL once it has been ended */
    PyObject *buffers;
    bool is_busy;
    size_t received;
    int sender;
};

extern PyTypeObject job_type, comm_type, request_type;

/* job.c */
/* Each raises the package's exception, and returns NULL. The second has this thread's message. */
PyObject *refuse(const char *reason);
PyObject *raise_status(tutti_status status);

/* These go around every call into a job. The first releases the GIL, or raises an exception and
 * returns NULL if the job has ended. The second returns whether the call has succeeded. */
PyThreadState *enter_job(struct job *job);
bool leave_job(struct job *job, PyThreadState *thread, tutti_status status);

PyObject *start_job(PyObject *module, PyObject *arguments);

/* comm.c */
PyObject *new_comm(struct job *job, tutti_comm *handle);

/* request.c */
struct request *new_request(struct job *job, PyObject *buffers);
/* Returns the request if the call that starts it has succeeded, and else frees it. */
PyObject *settle_request(struct request *request, bool has_started);
PyObject *wait_for_any(PyObject *module, PyObject *arguments);

/* Python keeps methods in a table of one function type. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
