/* Tutti's errors as MPI's.
 *
 * The code is the bare standard class, since programs compare it with that, and MPICH garbles the
 * text of a code that is added to one of its own classes. MPI_Error_string then gives Tutti's
 * message for the code of the thread's latest such error. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "mpi/interposer.h"

static _Thread_local struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} latest;

/* The message is printed too, since a host that ends the job gives only its own words. A forked
 * child gets the error, but may not end its parent's job. */
int tt_mpi_fail(MPI_Comm comm, int error_class, const char *message)
{
    if (message) {
        tt_say("%s", message);
        latest.code = error_class;
        snprintf(latest.text, sizeof latest.text, "tutti: %s", message);
        tt_mend_utf8(latest.text);
    }
    if (tt_interposer.process == 0 || tt_interposer.process == getpid())
        tt_host.Comm_call_errhandler(comm, error_class);
    return error_class;
}

static int class_of(MPI_Comm comm, tutti_status status)
{
    switch (status) {
    case TUTTI_ERR_ARGUMENT:
        return tt_interposer.process == getpid() ? MPI_ERR_BUFFER : MPI_ERR_OTHER;
    case TUTTI_ERR_RESOURCE:
        return MPI_ERR_NO_MEM;
    case TUTTI_ERR_MISMATCH:
        return MPI_ERR_TRUNCATE;
    case TUTTI_ERR_LOST:
    case TUTTI_ERR_ABORTED:
        return tt_ulfm_class(comm, status);
    default:
        return MPI_ERR_OTHER;
    }
}

int tt_mpi_raise(const struct tt_shadow *shadow, tutti_status status)
{
    int error_class = class_of(shadow->original, status);
    return tt_mpi_fail(shadow->original, error_class, tt_tutti.last_error());
}

int tt_mpi_abandon(const struct tt_shadow *shadow, int error_class, const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tt_tutti.comm_abort(shadow->comm, message);
    return tt_mpi_fail(shadow->original, error_class, message);
}

static int error_string(int code, char *text, int *length)
{
    if (code == MPI_SUCCESS || code != latest.code || !text || !length)
        return tt_host.Error_string(code, text, length);
    *length = (int)strlen(latest.text);
    memcpy(text, latest.text, (size_t)*length + 1);
    return MPI_SUCCESS;
}

void tt_handle_errors(void)
{
    tt_handle(TT_MPI_Error_string, error_string);
}
