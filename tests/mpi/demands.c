/* usage: demands CASE...
 * What programs get from their MPI beyond the standard's word, and must get with Tutti too. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "../support/small_stack.h"
#include "cases.h"
#include "forms.h"

static void count_ranks(void)
{
    for (int i = 0; i < 10; i++)
        expect_ranks(MPI_COMM_WORLD, size);
}

static MPI_Comm make_comm(int way)
{
    MPI_Comm comm;
    MPI_Request request = MPI_REQUEST_NULL;
    if (way == 0)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    else if (way == 1)
        MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comm);
    else if (way == 2)
        MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &(int){0}, 0, &comm);
    else
        MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return comm;
}

/* The last rank makes each broadcast only after the root has returned from it. */
static void root_does_not_wait(void)
{
    for (int way = 0; way < 4; way++) {
        MPI_Comm comm = make_comm(way);
        for (int round = 0; round < (way == 0 ? 70 : 1); round++) {
            int value = rank == 0 ? round : -1;
            if (rank == size - 1)
                MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Bcast(&value, 1, MPI_INT, 0, comm);
            if (rank == 0)
                MPI_Send(NULL, 0, MPI_INT, size - 1, 0, MPI_COMM_WORLD);
            EXPECT(value == round, "got %d", value);
        }
        MPI_Comm_free(&comm);
    }
}

/* For TUTTI_LATE_AFTER=0.5, whose report must name rank 1. */
static void late_for_first_call(void)
{
    MPI_Comm comm = make_comm(3);
    usleep(rank == 1 ? 1500000 : 0);
    expect_ranks(comm, size);
}

/* Open MPI fills only the start of each block. */
static void short_blocks(void)
{
    int data[3 * 64];
    for (size_t i = 0; i < LENGTH(data); i++)
        data[i] = -1;
    MPI_Gather((int[]){rank, rank}, 2, MPI_INT, data, 3, MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < 3 * size && rank == 0; i++)
        EXPECT(data[i] == (i % 3 == 2 ? -1 : i / 3), "got %d at %d", data[i], i);
}

static void add_ints(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

/* Making these takes some hosts more stack than a collective does. */
struct handles {
    MPI_Comm comm;
    MPI_Op op;
};

static void *call_many_sizes(void *argument)
{
    const struct handles *handles = argument;
    for (int count = 1; count < 300000; count *= 8) {
        int *data = allocate((size_t)count * sizeof *data);
        data[count - 1] = 1;
        MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, handles->comm);
        MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, handles->op, handles->comm);
        EXPECT(data[count - 1] == size * size, "got %d", data[count - 1]);
        free(data);
    }
    return NULL;
}

static void small_stack(void)
{
    struct handles handles = {.comm = make_comm(0)};
    MPI_Op_create(add_ints, 1, &handles.op);
    on_small_stack(call_many_sizes, &handles);
}

/* The default handler would end the job. */
static void call_in_child(void)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(MPI_Allreduce(MPI_IN_PLACE, &(int){1000}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) ==
              MPI_SUCCESS);
    EXPECT(waitpid(child, &status, 0) == child && status == 0, "the child ended with %#x", status);
    count_ranks();
}

/* The program makes more communicators than Tutti has addresses for, and then needs those itself.
 */
static void use_under_limit(int communicators)
{
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fgets(pages, sizeof pages, file) && fclose(file) == 0, "no /proc");
    rlim_t in_use = strtoul(pages, NULL, 10) * (size_t)getpagesize();
    rlim_t limit = in_use + (1 << 30);
    EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0, "%m");
    for (int i = 0; i < communicators; i++)
        expect_ranks(make_comm(i % 2), size);
    free(allocate(1 << 29));
}

static void few_addresses(void)
{
    use_under_limit(80);
}

/* Their shadows would take more than an eighth of the limit. MPICH cannot make so many. */
static void too_few_addresses(void)
{
    use_under_limit(9000);
}

/* The report must show 2 iallreduce, 1 neighbor_allgather and 3 allreduce_init. */
static void calls_for_the_host(void)
{
    int values[64] = {0};
    MPI_Request request;
    for (int i = 0; i < 2; i++) {
        MPI_Iallreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, values, 1, MPI_INT, make_comm(2));
    PERSISTENT_FORM(Allreduce, )
    (&(int){1}, values, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (int i = 0; i < 3; i++) {
        i == 0 ? MPI_Start(&request) : MPI_Startall(1, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(*values == size, "got %d", *values);
    }
    MPI_Request_free(&request);
    /* This is no collective, though it may get the same handle. */
    MPI_Send_init(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The host's own MPI-IO makes communicators and calls collectives, beneath the program. */
static void shared_file(void)
{
    char path[4096];
    int value = -1;
    MPI_File file;
    snprintf(path, sizeof path, "%s/shared-file", getenv("TMPDIR"));
    EXPECT(MPI_File_open(MPI_COMM_WORLD, path,
                         MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                         &file) == MPI_SUCCESS,
           "cannot open %s", path);
    MPI_File_write_at_all(file, 4L * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at_all(file, 4L * (size - 1 - rank), &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    EXPECT(value == size - 1 - rank, "read %d", value);
}

/* Until the file in FAULT_IS_OVER exists. Rank 0 starts the shell command in FAULT. */
static void carry_on(void)
{
    const char *fault = getenv("FAULT");
    const char *sign = getenv("FAULT_IS_OVER");
    EXPECT(fault && sign, "FAULT and FAULT_IS_OVER");
    count_ranks();
    EXPECT(rank > 0 || system(fault) == 0, "no fault");
    for (int is_over = 0; !is_over; usleep(10000)) {
        is_over = access(sign, F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    count_ranks();
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(count_ranks),   CASE(root_does_not_wait), CASE(late_for_first_call),
        CASE(short_blocks),  CASE(small_stack),        CASE(call_in_child),
        CASE(few_addresses), CASE(too_few_addresses),  CASE(calls_for_the_host),
        CASE(shared_file),   CASE(carry_on),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
