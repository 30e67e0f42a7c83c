/* A communicator's calls. Those that the library wants one at a time are refused if they overlap.
 */
#include "native.h"

PyObject *new_comm(struct job *job, tutti_comm *handle)
{
    struct comm *comm = (struct comm *)PyType_GenericAlloc(&comm_type, 0);
    if (comm) {
        comm->job = (struct job *)Py_NewRef(job);
        comm->handle = handle;
    }
    return (PyObject *)comm;
}

static bool is_usable(const struct comm *comm)
{
    if (!comm->handle || !comm->job->world)
        refuse(comm->job->world ? "the communicator has been freed" : "the job has ended");
    return comm->handle && comm->job->world;
}

/* These are enter_job and leave_job, for a call that needs the communicator to itself. */
static PyThreadState *enter(struct comm *comm)
{
    if (!is_usable(comm))
        return NULL;
    if (comm->is_busy) {
        refuse("another call on this communicator is under way; give each thread a duplicate");
        return NULL;
    }
    comm->is_busy = true;
    return enter_job(comm->job);
}

static bool leave(struct comm *comm, PyThreadState *thread, tutti_status status)
{
    bool has_succeeded = leave_job(comm->job, thread, status);
    comm->is_busy = false;
    return has_succeeded;
}

/* For a call that never waits. It keeps the GIL, so no other thread can free the handle meanwhile.
 */
static PyObject *none_or_raise(tutti_status status)
{
    return status == TUTTI_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static int read_address(PyObject *number, void *address)
{
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

/* A side is an address, a count, a type, and the addresses of the counts and of the offsets. */
static int read_side(PyObject *tuple, void *place)
{
    tutti_buffer *side = place;
    return PyArg_ParseTuple(tuple, "O&niO&O&", read_address, &side->base, &side->count, &side->type,
                            read_address, &side->counts, read_address, &side->offsets);
}

/* Without `request`, the call is blocking. With a factor, its op is a scaled sum. */
static tutti_status make_call(tutti_call call, const double *factor, tutti_comm *handle,
                              struct request *request)
{
    tutti_status status = factor ? tutti_op_create_scaled_sum(*factor, &call.op) : TUTTI_OK;
    if (status != TUTTI_OK)
        return status;
    status = request ? tutti_icollective(&call, handle, &request->handle)
                     : tutti_collective(&call, handle);
    if (factor)
        tutti_op_free(call.op);
    return status;
}

/* `buffers` is None for a blocking call, and else whatever its request has to keep alive. */
static PyObject *collective(struct comm *comm, PyObject *arguments)
{
    tutti_call call = {.struct_size = sizeof call};
    PyObject *scale = NULL;
    PyObject *buffers = NULL;
    if (!PyArg_ParseTuple(arguments, "iiiOO&O&O", &call.kind, &call.root, &call.op, &scale,
                          read_side, &call.in, read_side, &call.out, &buffers))
        return NULL;
    double factor = scale == Py_None ? 1 : PyFloat_AsDouble(scale);
    struct request *request = buffers == Py_None ? NULL : new_request(comm->job, buffers);
    PyThreadState *thread = PyErr_Occurred() ? NULL : enter(comm);
    bool has_succeeded =
        thread && leave(comm, thread,
                        make_call(call, scale == Py_None ? NULL : &factor, comm->handle, request));
    if (request)
        return settle_request(request, has_succeeded);
    return has_succeeded ? Py_NewRef(Py_None) : NULL;
}

/* A peer of None stands for any rank. Starting a message never waits, and any thread may do it. */
static PyObject *message(struct comm *comm, PyObject *arguments)
{
    int is_send = 0;
    int tag = 0;
    PyObject *view = NULL;
    PyObject *peer = NULL;
    if (!PyArg_ParseTuple(arguments, "pO!Oi", &is_send, &PyMemoryView_Type, &view, &peer, &tag))
        return NULL;
    int rank = TUTTI_NOBODY;
    if ((peer != Py_None || is_send) && !PyArg_Parse(peer, "i", &rank))
        return NULL;
    struct request *request = new_request(comm->job, view);
    if (!request || !is_usable(comm))
        return request ? settle_request(request, false) : NULL;
    void *data = PyMemoryView_GET_BUFFER(view)->buf;
    size_t bytes = (size_t)PyMemoryView_GET_BUFFER(view)->len;
    request->sender = rank;
    tutti_status status = TUTTI_OK;
    if (is_send)
        status = tutti_isend(data, bytes, TUTTI_U8, rank, tag, comm->handle, &request->handle);
    else if (peer == Py_None)
        status = tutti_irecv_any(data, bytes, TUTTI_U8, &request->sender, tag, comm->handle,
                                 &request->received, &request->handle);
    else
        status = tutti_irecv(data, bytes, TUTTI_U8, rank, tag, comm->handle, &request->received,
                             &request->handle);
    if (status != TUTTI_OK)
        raise_status(status);
    return settle_request(request, status == TUTTI_OK);
}

static PyObject *leave_with_comm(struct comm *parent, PyThreadState *thread, tutti_status status,
                                 tutti_comm *made)
{
    if (!leave(parent, thread, status))
        return NULL;
    return made ? new_comm(parent->job, made) : Py_NewRef(Py_None);
}

static PyObject *split(struct comm *comm, PyObject *arguments)
{
    int colour = 0;
    int key = 0;
    PyThreadState *thread = PyArg_ParseTuple(arguments, "ii", &colour, &key) ? enter(comm) : NULL;
    if (!thread)
        return NULL;
    tutti_comm *part = NULL;
    tutti_status status = tutti_comm_split(comm->handle, colour, key, &part);
    return leave_with_comm(comm, thread, status, part);
}

static tutti_status shrink_alone(tutti_comm *handle, tutti_comm **survivors)
{
    return tutti_comm_shrink(handle, NULL, survivors);
}

#define DERIVE(name, function)                                                                     \
    static PyObject *name(struct comm *comm, PyObject *unused)                                     \
    {                                                                                              \
        (void)unused;                                                                              \
        PyThreadState *thread = enter(comm);                                                       \
        if (!thread)                                                                               \
            return NULL;                                                                           \
        tutti_comm *made = NULL;                                                                   \
        tutti_status status = function(comm->handle, &made);                                       \
        return leave_with_comm(comm, thread, status, made);                                        \
    }

DERIVE(duplicate, tutti_comm_dup)
DERIVE(split_node, tutti_comm_split_node)
DERIVE(shrink, shrink_alone)

/* Both lists are arrays of int, as bytes. */
static PyObject *set_neighbors(struct comm *comm, PyObject *arguments)
{
    int is_grid = 0;
    const int *lists[2] = {NULL, NULL};
    Py_ssize_t bytes[2] = {0, 0};
    if (!PyArg_ParseTuple(arguments, "py#y#", &is_grid, &lists[0], &bytes[0], &lists[1], &bytes[1]))
        return NULL;
    int lengths[] = {(int)((size_t)bytes[0] / sizeof(int)), (int)((size_t)bytes[1] / sizeof(int))};
    PyThreadState *thread = enter(comm);
    if (!thread)
        return NULL;
    tutti_status status =
        is_grid ? tutti_comm_set_grid(comm->handle, lengths[0], lists[0], lists[1])
                : tutti_comm_set_graph(comm->handle, lists[0], lengths[0], lists[1], lengths[1]);
    return leave(comm, thread, status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *free_handle(struct comm *comm, PyObject *unused)
{
    (void)unused;
    if (!comm->handle || !comm->job->world)
        Py_RETURN_NONE;
    if (comm->is_busy)
        return refuse("a call on this communicator is under way");
    tutti_status status = tutti_comm_free(comm->handle);
    if (status == TUTTI_OK)
        comm->handle = NULL;
    return none_or_raise(status);
}

static PyObject *abort_calls(struct comm *comm, PyObject *arguments)
{
    const char *reason = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &reason) || !is_usable(comm))
        return NULL;
    return none_or_raise(tutti_comm_abort(comm->handle, reason));
}

static PyObject *set_timeout(struct comm *comm, PyObject *arguments)
{
    double seconds = 0;
    if (!PyArg_ParseTuple(arguments, "d", &seconds) || !is_usable(comm))
        return NULL;
    return none_or_raise(tutti_comm_set_timeout(comm->handle, seconds));
}

static PyObject *transport_to(struct comm *comm, PyObject *arguments)
{
    int rank = 0;
    if (!PyArg_ParseTuple(arguments, "i", &rank) || !is_usable(comm))
        return NULL;
    return PyUnicode_FromString(tutti_transport_to(comm->handle, rank));
}

static PyObject *describe(struct comm *comm, PyObject *unused)
{
    (void)unused;
    if (!is_usable(comm))
        return NULL;
    return Py_BuildValue("OiiN", comm->job, tutti_rank(comm->handle), tutti_size(comm->handle),
                         PyLong_FromVoidPtr(comm->handle));
}

/* The world is freed with its job. */
static void free_comm(PyObject *object)
{
    struct comm *comm = (struct comm *)object;
    if (comm->handle && comm->job->world && comm->handle != comm->job->world)
        tutti_comm_free(comm->handle);
    Py_DECREF(comm->job);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    {"abort", METHOD(abort_calls), METH_VARARGS, NULL},
    {"collective", METHOD(collective), METH_VARARGS, NULL},
    {"describe", METHOD(describe), METH_NOARGS, NULL},
    {"dup", METHOD(duplicate), METH_NOARGS, NULL},
    {"free", METHOD(free_handle), METH_NOARGS, NULL},
    {"message", METHOD(message), METH_VARARGS, NULL},
    {"set_neighbors", METHOD(set_neighbors), METH_VARARGS, NULL},
    {"set_timeout", METHOD(set_timeout), METH_VARARGS, NULL},
    {"shrink", METHOD(shrink), METH_NOARGS, NULL},
    {"split", METHOD(split), METH_VARARGS, NULL},
    {"split_node", METHOD(split_node), METH_NOARGS, NULL},
    {"transport_to", METHOD(transport_to), METH_VARARGS, NULL},
    {0},
};

PyTypeObject comm_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tutti._native.Comm",
    .tp_basicsize = sizeof(struct comm),
    .tp_dealloc = free_comm,
    .tp_methods = methods,
};
