/* Tutti's errors as MPI's: a code whose MPI_Error_string is Tutti's message. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "mpi/interposer.h"

/* A host has room for few codes, so they are used in turn. */
enum {
    CODES = 8
};

static int code_for(int error_class, const char *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int codes[CODES];
    static unsigned used;
    static int own_class; /* MPICH garbles the text of a code in one of its own classes */
    if (error_class != MPI_ERR_OTHER)
        return error_class;
    char text[MPI_MAX_ERROR_STRING];
    snprintf(text, sizeof text, "tutti: %s", message);
    pthread_mutex_lock(&lock);
    if (own_class == 0)
        tt_host.Add_error_class(&own_class);
    int *place = &codes[used++ % CODES];
    bool has_code = *place != 0 || tt_host.Add_error_code(own_class, place) == MPI_SUCCESS;
    int code =
        has_code && tt_host.Add_error_string(*place, text) == MPI_SUCCESS ? *place : error_class;
    pthread_mutex_unlock(&lock);
    return code;
}

/* It is printed too, since a host may cut it short, or end the job before its own words are out. */
static int hand_to_handler(const struct tt_twin *twin, int error_class, const char *message)
{
    fprintf(stderr, "tutti: %s\n", message);
    int code = code_for(error_class, message);
    tt_host.Comm_call_errhandler(twin->original, code);
    return code;
}

int tt_mpi_raise(const struct tt_twin *twin, tutti_status status)
{
    return hand_to_handler(twin, status == TUTTI_ERR_ARGUMENT ? MPI_ERR_BUFFER : MPI_ERR_OTHER,
                           tt_tutti.last_error());
}

int tt_mpi_abandon(const struct tt_twin *twin, int error_class, const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tt_tutti.comm_abort(twin->comm, message);
    return hand_to_handler(twin, error_class, message);
}
