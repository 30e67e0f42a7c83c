/* The commonest calls in which a program waits for a message. While a collective needs moving, each
 * becomes its non-blocking form and a wait that moves it. In any other call Tutti's own thread does
 * that, but takes up to some milliseconds to begin. */
#include "mpi/requests/requests.h"

static bool must_move_requests(void)
{
    return tt_has_active_requests() && tt_requests_progress();
}

static int send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    if (!must_move_requests())
        return TT_HOSTS(Send)(buffer, count, type, to, tag, comm);
    MPI_Request request;
    int result = tt_host.Isend(buffer, count, type, to, tag, comm, &request);
    return result == MPI_SUCCESS ? tt_wait_for_host(&request, MPI_STATUS_IGNORE) : result;
}

static int ssend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    if (!must_move_requests())
        return TT_HOSTS(Ssend)(buffer, count, type, to, tag, comm);
    MPI_Request request;
    int result = tt_host.Issend(buffer, count, type, to, tag, comm, &request);
    return result == MPI_SUCCESS ? tt_wait_for_host(&request, MPI_STATUS_IGNORE) : result;
}

/* Some hosts give a request for MPI_PROC_NULL another status than the blocking call. */
static int receive(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                   MPI_Status *status)
{
    if (!must_move_requests() || from == MPI_PROC_NULL)
        return TT_HOSTS(Recv)(buffer, count, type, from, tag, comm, status);
    MPI_Request request;
    int result = tt_host.Irecv(buffer, count, type, from, tag, comm, &request);
    return result == MPI_SUCCESS ? tt_wait_for_host(&request, status) : result;
}

static int send_and_receive(const void *data, int count, MPI_Datatype type, int to, int tag,
                            void *room, int room_count, MPI_Datatype room_type, int from,
                            int from_tag, MPI_Comm comm, MPI_Status *status)
{
    if (!must_move_requests())
        return TT_HOSTS(Sendrecv)(data, count, type, to, tag, room, room_count, room_type, from,
                                  from_tag, comm, status);
    MPI_Request request;
    int result = tt_host.Isend(data, count, type, to, tag, comm, &request);
    if (result != MPI_SUCCESS)
        return result;
    int received = receive(room, room_count, room_type, from, from_tag, comm, status);
    result = tt_wait_for_host(&request, MPI_STATUS_IGNORE);
    return received != MPI_SUCCESS ? received : result;
}

static int probe(int from, int tag, MPI_Comm comm, MPI_Status *status)
{
    while (must_move_requests()) {
        int has_come = 0;
        int result = tt_host.Iprobe(from, tag, comm, &has_come, status);
        if (has_come || result != MPI_SUCCESS)
            return result;
    }
    return TT_HOSTS(Probe)(from, tag, comm, status);
}

static int probe_once(int from, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    if (tt_has_active_requests())
        tt_requests_progress();
    return tt_host.Iprobe(from, tag, comm, flag, status);
}

void tt_handle_messages(void)
{
    tt_handle(TT_MPI_Send, send);
    tt_handle(TT_MPI_Ssend, ssend);
    tt_handle(TT_MPI_Recv, receive);
    tt_handle(TT_MPI_Sendrecv, send_and_receive);
    tt_handle(TT_MPI_Probe, probe);
    tt_handle(TT_MPI_Iprobe, probe_once);
}
