/* Gives each communicator its shadow when it is made, and takes that away before it is freed.
 *
 * The ranks must agree on its name. If all the parent's ranks call the constructor, they derive
 * that from the parent's, with no message. Otherwise they exchange one, which holds nobody up, as
 * they have just waited for each other in the host. A shadow takes no shared memory until it is
 * used. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "mpi/interposer.h"

enum {
    /* Hosts translate a group's ranks by searching the other group for each. Past this many
     * comparisons, an exchange is quicker. */
    LONGEST_SEARCH = 1 << 16,
    /* Under a limit on address space, shadows take at most this fraction of it. */
    SHARE_OF_LIMIT = 8,
};

enum room {
    AMPLE_ROOM,
    LIMITED_ROOM,
    NO_ROOM,
};

/* Each rank of a new communicator tells the others this. */
struct member {
    int job_rank;
    int serial;
    int room;
};

static int allgather(const void *mine, void *all, size_t bytes, void *comm)
{
    MPI_Datatype byte = tt_host.packed;
    return tt_host.Allgather(mine, (int)bytes, byte, all, (int)bytes, byte, *(MPI_Comm *)comm);
}

tutti_group tt_group_of(MPI_Comm *comm)
{
    tutti_group group = {sizeof group, .allgather = allgather, .context = comm};
    tt_host.Comm_rank(*comm, &group.rank);
    tt_host.Comm_size(*comm, &group.size);
    return group;
}

/* Returns false for an intercommunicator, and if there are spawned or connected processes in it. */
static bool lies_within_world(MPI_Comm comm)
{
    int is_inter = 0;
    tt_host.Comm_test_inter(comm, &is_inter);
    if (is_inter)
        return false;
    MPI_Group members;
    MPI_Group world;
    MPI_Group outsiders;
    int count = 0;
    tt_host.Comm_group(comm, &members);
    tt_host.Comm_group(tt_host.world, &world);
    tt_host.Group_difference(members, world, &outsiders);
    tt_host.Group_size(outsiders, &count);
    tt_host.Group_free(&members);
    tt_host.Group_free(&world);
    if (count > 0)
        tt_host.Group_free(&outsiders);
    return count == 0;
}

static rlim_t limit_on(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit((__rlimit_resource_t)resource, &limit);
    return limit.rlim_cur;
}

bool tt_has_limits(void)
{
    return limit_on(RLIMIT_AS) != RLIM_INFINITY || limit_on(RLIMIT_FSIZE) != RLIM_INFINITY;
}

static enum room room_here(void)
{
    if (tt_shadows_mapped() > limit_on(RLIMIT_AS) / SHARE_OF_LIMIT)
        return NO_ROOM;
    return tt_has_limits() ? LIMITED_ROOM : AMPLE_ROOM;
}

static size_t addresses_in_use(void)
{
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file) {
        pages[fread(pages, 1, sizeof pages - 1, file)] = '\0';
        fclose(file);
    }
    return strtoul(pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void leave_to_host(const struct tt_shadow *shadow, const char *reason)
{
    static atomic_flag has_complained = ATOMIC_FLAG_INIT;
    if (shadow->rank == 0 && !atomic_flag_test_and_set(&has_complained))
        tt_say("leaving a communicator to the host MPI: %s", reason);
}

/* The other ranks have their shadows, so a rank that cannot make one must fail, not use the
 * host. */
static int enter(const struct tt_shadow *shadow, tutti_status status, MPI_Comm to_blame)
{
    if (status == TUTTI_OK && tt_shadow_add(shadow))
        return MPI_SUCCESS;
    if (status == TUTTI_OK)
        tt_tutti.comm_free(shadow->comm);
    return tt_mpi_fail(to_blame, MPI_ERR_NO_MEM,
                       status == TUTTI_OK ? "out of memory for a communicator"
                                          : tt_tutti.last_error());
}

/* Under a limit, mapping the memory may fail. It is done now, while all can still fall back. */
static int make_at_once(struct tt_shadow *shadow, const tutti_group *group)
{
    size_t before = addresses_in_use();
    if (tt_tutti.comm_create(shadow->job->world, group, &shadow->comm) != TUTTI_OK) {
        leave_to_host(shadow, tt_tutti.last_error());
        return MPI_SUCCESS;
    }
    shadow->is_limited = true;
    shadow->mapped = tt_max(addresses_in_use(), before) - before;
    return enter(shadow, TUTTI_OK, shadow->original);
}

/* `ranks` has room for all members. */
static int make(struct tt_mpi_job *job, const tutti_group *group, const struct member *members,
                int *ranks)
{
    uint64_t name = (uint64_t)members->job_rank << 32 | (uint32_t)members->serial;
    struct tt_shadow shadow = {
        *(MPI_Comm *)group->context, NULL, group->rank, group->size, job, .name = name};
    int room = AMPLE_ROOM;
    for (int rank = 0; rank < group->size; rank++) {
        ranks[rank] = members[rank].job_rank;
        room = tt_max_int(room, members[rank].room);
    }
    if (room == NO_ROOM) {
        leave_to_host(&shadow,
                      "the others take all the addresses that Tutti may use (see ulimit -v)");
        return MPI_SUCCESS;
    }
    if (room == LIMITED_ROOM)
        return make_at_once(&shadow, group);
    tutti_status status =
        tt_tutti.comm_create_named(job->world, name, ranks, group->size, &shadow.comm);
    return enter(&shadow, status, shadow.original);
}

/* This fails if a rank has died. The program hears of that in its own next call, as it would
 * have. */
static bool exchange(const struct tt_mpi_job *job, const tutti_group *group, struct member *members)
{
    static atomic_uint serials = 1;
    MPI_Comm comm = *(MPI_Comm *)group->context;
    struct member mine = {tt_tutti.rank(job->world), (int)serials++, (int)room_here()};
    MPI_Errhandler programs;
    tt_host.Comm_get_errhandler(comm, &programs);
    tt_host.Comm_set_errhandler(comm, tt_host.errors_return);
    int result = allgather(&mine, members, sizeof mine, &comm);
    tt_host.Comm_set_errhandler(comm, programs);
    tt_host.Errhandler_free(&programs);
    return result == MPI_SUCCESS;
}

int tt_adopt_into(struct tt_mpi_job *job, MPI_Comm comm)
{
    tutti_group group = tt_group_of(&comm);
    struct member *members = calloc((size_t)group.size, sizeof *members);
    int *ranks = calloc((size_t)group.size, sizeof *ranks);
    int result = MPI_SUCCESS;
    if (!members || !ranks)
        result = tt_mpi_fail(comm, MPI_ERR_NO_MEM, "out of memory for a communicator");
    else if (exchange(job, &group, members))
        result = make(job, &group, members, ranks);
    free(members);
    free(ranks);
    return result;
}

int tt_adopt(MPI_Comm comm, MPI_Comm parent)
{
    if (!tt_interposer.served || comm == tt_host.null_comm)
        return MPI_SUCCESS;
    const struct tt_shadow *shadow = tt_shadow_of(parent);
    if (!shadow && tt_interposer.world.comm && lies_within_world(comm))
        shadow = &tt_interposer.world;
    return shadow ? tt_adopt_into(shadow->job, comm) : MPI_SUCCESS;
}

static MPI_Comm comm_in(tt_word word)
{
    return (MPI_Comm)word; // NOLINT(performance-no-int-to-ptr)
}

static MPI_Comm comm_at(tt_word word)
{
    return *(MPI_Comm *)tt_pointer(word);
}

/* Returns a number that no other constructor's communicators get. It is taken before the host's
 * call, which may fail on some ranks only, or run callbacks that construct more. */
static uint64_t next_family(struct tt_shadow *parent)
{
    return parent && tt_interposer.served ? tt_shadow_next_family(parent) : 0;
}

static int adopt_copy(MPI_Comm comm, const struct tt_shadow *parent, uint64_t family)
{
    struct tt_shadow shadow = {comm,         NULL,        parent->rank,
                               parent->size, parent->job, .name = tt_hashed_name(family)};
    return enter(&shadow,
                 tt_tutti.comm_create_named(parent->comm, shadow.name, NULL, 0, &shadow.comm),
                 parent->original);
}

/* One constructor's parts share no rank, so a part's first tells it from the others. */
static int adopt_part(MPI_Comm comm, const struct tt_shadow *parent, uint64_t family)
{
    tutti_group group = tt_group_of(&comm);
    if ((int64_t)group.size * parent->size > LONGEST_SEARCH)
        return tt_adopt(comm, parent->original);
    int *own = calloc(2 * (size_t)group.size, sizeof *own);
    if (!own)
        return tt_mpi_fail(comm, MPI_ERR_NO_MEM, "out of memory for a communicator");
    int *ranks = own + group.size;
    for (int rank = 0; rank < group.size; rank++)
        own[rank] = rank;
    MPI_Group part;
    MPI_Group whole;
    tt_host.Comm_group(comm, &part);
    tt_host.Comm_group(parent->original, &whole);
    tt_host.Group_translate_ranks(part, group.size, own, whole, ranks);
    tt_host.Group_free(&part);
    tt_host.Group_free(&whole);
    struct tt_shadow shadow = {
        comm,       NULL,        group.rank,
        group.size, parent->job, .name = tt_hashed_name(tt_hash(family, ranks, sizeof *ranks))};
    tutti_status status =
        tt_tutti.comm_create_named(parent->comm, shadow.name, ranks, group.size, &shadow.comm);
    free(own);
    return enter(&shadow, status, comm);
}

/* Returns whether all the parent's ranks call this constructor, and it gives parts of the parent.
 */
static bool involves_whole_parent(enum tt_mpi_function function)
{
    return function != TT_MPI_Comm_create_group && function != TT_MPI_Intercomm_merge &&
           function != TT_MPIX_Comm_shrink;
}

static int adopt_child(enum tt_mpi_function function, MPI_Comm comm, MPI_Comm of, uint64_t family)
{
    const struct tt_shadow *parent = tt_shadow_of(of);
    if (!parent || !tt_interposer.served || parent->is_limited ||
        !involves_whole_parent(function) || comm == tt_host.null_comm)
        return tt_adopt(comm, of);
    bool is_copy = function == TT_MPI_Comm_dup || function == TT_MPI_Comm_dup_with_info;
    return is_copy ? adopt_copy(comm, parent, family) : adopt_part(comm, parent, family);
}

#define CONSTRUCTOR(prefix, name, count)                                                           \
    static int construct_by_##name(TT_WORDS(count, tt_word))                                       \
    {                                                                                              \
        enum tt_mpi_function function = TT_##prefix##_##name;                                      \
        uint64_t family =                                                                          \
            involves_whole_parent(function) ? next_family(tt_shadow_of(comm_in(w1))) : 0;          \
        int result = TT_CALL_WITH_WORDS(tt_hosts_function[function], count);                       \
        return result == MPI_SUCCESS                                                               \
                   ? adopt_child(function, comm_at(w##count), comm_in(w1), family)                 \
                   : result;                                                                       \
    }

TT_CONSTRUCTORS(CONSTRUCTOR)

/* Nothing may wait here, so under a limit the duplicate stays with the host. */
static int adopt_idup(MPI_Comm comm, MPI_Comm of)
{
    struct tt_shadow *parent = tt_shadow_of(of);
    return parent && tt_interposer.served && !parent->is_limited
               ? adopt_copy(comm, parent, next_family(parent))
               : MPI_SUCCESS;
}

static int idup(TT_WORDS(3, tt_word))
{
    int result = TT_CALL_WITH_WORDS(tt_hosts_function[TT_MPI_Comm_idup], 3);
    return result == MPI_SUCCESS ? adopt_idup(comm_at(w2), comm_in(w1)) : result;
}

static int idup_with_info(TT_WORDS(4, tt_word))
{
    int result = TT_CALL_WITH_WORDS(tt_hosts_function[TT_MPI_Comm_idup_with_info], 4);
    return result == MPI_SUCCESS ? adopt_idup(comm_at(w3), comm_in(w1)) : result;
}

/* The shadow goes first, so a collective in a delete callback is the host's on every rank. */
static int release(enum tt_mpi_function function, MPI_Comm *comm)
{
    if (comm && tt_interposer.served)
        tt_shadow_drop(*comm);
    return ((int (*)(MPI_Comm *))tt_hosts_function[function])(comm);
}

static int comm_free(MPI_Comm *comm)
{
    return release(TT_MPI_Comm_free, comm);
}

static int disconnect(MPI_Comm *comm)
{
    return release(TT_MPI_Comm_disconnect, comm);
}

void tt_handle_communicators(void)
{
#define HANDLE(prefix, name, count) tt_handle(TT_##prefix##_##name, construct_by_##name);
    TT_CONSTRUCTORS(HANDLE)
    tt_handle(TT_MPI_Comm_idup, idup);
    tt_handle(TT_MPI_Comm_idup_with_info, idup_with_info);
    tt_handle(TT_MPI_Comm_free, comm_free);
    tt_handle(TT_MPI_Comm_disconnect, disconnect);
}
