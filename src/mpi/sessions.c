/* Serves programs that use Sessions and have not called MPI_Init.
 *
 * There is then no moment at which all processes meet. So a communicator that is made from a group
 * joins a job of Tutti's that all its ranks are in already, or else they start one.
 *
 * Ending a job waits for all its ranks, and they need not finalize their sessions together. So the
 * jobs last until the process ends, and serve later sessions too. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "mpi/requests/requests.h"

/* The mpi.h of this build may be older than Sessions. In every ABI their handles are as a
 * communicator's. */
typedef MPI_Comm session_handle;
typedef int init_fn(MPI_Info, MPI_Errhandler, session_handle *);
typedef int finalize_fn(session_handle *);
typedef int group_from_set_fn(session_handle, const char *, MPI_Group *);
typedef int from_group_fn(MPI_Group, const char *, MPI_Info, MPI_Errhandler, MPI_Comm *);

#define HOSTS(type, name) ((type *)tt_hosts_function[TT_MPI_##name])

/* Each rank of a new communicator tells the others this. */
struct offer {
    uint64_t job;    /* the largest that it is in, or 0 */
    uint64_t new_id; /* for a job that they start; 0 if this rank cannot take part */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int open_sessions;          /* the program's */
static session_handle own_session; /* it lasts for as long as any of those */
static atomic_bool has_given_up;

static int make_from_group(MPI_Group group, const char *tag, MPI_Comm *comm)
{
    return HOSTS(from_group_fn, Comm_create_from_group)(group, tag, tt_host.null_info,
                                                        tt_host.errors_return, comm);
}

/* Returns NULL, or why Sessions cannot be served. */
static const char *open_model(void)
{
    if (tt_interposer.selves[TT_SESSIONS_MODEL])
        return NULL;
    const char *problem = tt_library_load();
    if (problem)
        return problem;
    if (HOSTS(init_fn, Session_init)(tt_host.null_info, tt_host.errors_return, &own_session) !=
        MPI_SUCCESS)
        return "the host has no session to spare";
    group_from_set_fn *group_from_set = tt_host_function("PMPI_Group_from_session_pset");
    MPI_Group alone;
    MPI_Comm self;
    if (group_from_set(own_session, "mpi://SELF", &alone) != MPI_SUCCESS ||
        make_from_group(alone, "tutti-self", &self) != MPI_SUCCESS) {
        HOSTS(finalize_fn, Session_finalize)(&own_session);
        return "the host cannot make a communicator of mpi://SELF";
    }
    tt_host.Group_free(&alone);
    tt_host.Irecv(NULL, 0, tt_host.packed, 0, 1, self, &tt_interposer.never_done);
    tt_interposer.process = getpid();
    tt_model_open(TT_SESSIONS_MODEL, self);
    return NULL;
}

static void close_model(void)
{
    MPI_Request never_done = tt_interposer.never_done;
    tt_requests_finish_freed();
    tt_interposer.never_done = 0;
    tt_host.Cancel(&never_done);
    TT_HOSTS(Wait)(&never_done, MPI_STATUS_IGNORE);
    tt_model_close(TT_SESSIONS_MODEL);
    HOSTS(finalize_fn, Session_finalize)(&own_session);
}

static struct tt_mpi_job *largest_job(void)
{
    struct tt_mpi_job *largest = NULL;
    for (struct tt_mpi_job *job = tt_interposer.jobs; job; job = job->next)
        if (job->model == TT_SESSIONS_MODEL &&
            (!largest || tt_tutti.size(job->world) >= tt_tutti.size(largest->world)))
            largest = job;
    return largest;
}

static int fall_back(MPI_Comm comm, bool is_first_rank, const char *reason)
{
    has_given_up = true;
    return tt_say_unserved(is_first_rank, reason) ? tt_mpi_fail(comm, MPI_ERR_OTHER, NULL)
                                                  : MPI_SUCCESS;
}

/* `all` has the ranks of `comm`, and `offers` has room for theirs. */
static int join_job(MPI_Comm comm, MPI_Comm all, struct offer *offers)
{
    pthread_mutex_lock(&lock);
    const char *problem = has_given_up ? "Tutti could not start earlier" : open_model();
    pthread_mutex_unlock(&lock);
    struct tt_mpi_job *known = largest_job();
    struct tt_mpi_job *fresh = calloc(1, sizeof *fresh);
    struct offer mine = {known ? known->id : 0, 0};
    if (!problem && fresh && getrandom(&mine.new_id, sizeof mine.new_id, 0) > 0)
        mine.new_id |= 1;
    tutti_group group = tt_group_of(&all);
    group.allgather(&mine, offers, sizeof mine, &all);
    bool all_know_it = known != NULL;
    int first_unable = -1;
    for (int rank = group.size - 1; rank >= 0; rank--) {
        all_know_it &= offers[rank].job == mine.job;
        first_unable = offers[rank].new_id == 0 ? rank : first_unable;
    }
    if (first_unable >= 0 || all_know_it || !fresh) {
        free(fresh);
        if (first_unable < 0)
            return tt_adopt_into(known, comm);
        return fall_back(comm, first_unable == group.rank,
                         problem ? problem : "some rank cannot start Tutti");
    }
    *fresh = (struct tt_mpi_job){.model = TT_SESSIONS_MODEL, .id = offers->new_id};
    if (tt_job_start(fresh, all))
        return tt_interposer.served ? tt_adopt_into(fresh, comm) : MPI_SUCCESS;
    free(fresh);
    return fall_back(comm, group.rank == 0, tt_tutti.last_error());
}

struct meeting {
    MPI_Group group;
    char tag[32];
    MPI_Comm all;
    int result;
};

static void meet(void *argument)
{
    struct meeting *meeting = argument;
    meeting->result = make_from_group(meeting->group, meeting->tag, &meeting->all);
}

static int serve(MPI_Comm comm, MPI_Group group, const char *tag)
{
    struct meeting meeting = {.group = group};
    snprintf(meeting.tag, sizeof meeting.tag, "tutti-%016" PRIx64,
             tt_hash(TT_HASH_SEED, tag, strlen(tag)));
    tt_meet(meet, &meeting, "MPI_Comm_create_from_group", comm);
    if (meeting.result != MPI_SUCCESS)
        return tt_mpi_fail(comm, MPI_ERR_OTHER, "the host has no communicator to spare");
    struct offer *offers = calloc((size_t)tt_group_of(&comm).size, sizeof *offers);
    int result = offers ? join_job(comm, meeting.all, offers)
                        : tt_mpi_fail(comm, MPI_ERR_NO_MEM, "out of memory for a communicator");
    free(offers);
    tt_host.Comm_free(&meeting.all);
    return result;
}

static int create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                             MPI_Errhandler handler, MPI_Comm *comm)
{
    int result = HOSTS(from_group_fn, Comm_create_from_group)(group, tag, info, handler, comm);
    if (result != MPI_SUCCESS || *comm == tt_host.null_comm)
        return result;
    return tt_interposer.all ? tt_adopt(*comm, tt_host.null_comm) : serve(*comm, group, tag);
}

static int session_init(MPI_Info info, MPI_Errhandler handler, session_handle *session)
{
    int result = HOSTS(init_fn, Session_init)(info, handler, session);
    pthread_mutex_lock(&lock);
    open_sessions += result == MPI_SUCCESS;
    pthread_mutex_unlock(&lock);
    return result;
}

static int session_finalize(session_handle *session)
{
    pthread_mutex_lock(&lock);
    if (--open_sessions == 0 && tt_interposer.selves[TT_SESSIONS_MODEL])
        close_model();
    pthread_mutex_unlock(&lock);
    return HOSTS(finalize_fn, Session_finalize)(session);
}

/* Ranks started the jobs that they share in one order, and end them in the reverse of that. A
 * process that leaves a session open has failed, and waits for nobody. */
__attribute__((destructor)) static void end_jobs(void)
{
    if (open_sessions > 0 || tt_interposer.process != getpid())
        return;
    for (struct tt_mpi_job *job = tt_interposer.jobs; job; job = job->next)
        if (job->model == TT_SESSIONS_MODEL)
            tt_job_end(job);
}

void tt_handle_sessions(void)
{
    tt_handle(TT_MPI_Session_init, session_init);
    tt_handle(TT_MPI_Session_finalize, session_finalize);
    tt_handle(TT_MPI_Comm_create_from_group, create_from_group);
}
