/* An MPI program for 2 ranks that shows what the interposer adds to the host's own messages while
 * no collective is active. Run it with tutti-run; without, it shows the noise.
 *
 * It takes turns between the functions that a program gets and those in the host's library. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#include "samples.h"

enum {
    SAMPLES = 401,
    ROUND_TRIPS = 1000,
};

struct functions {
    __typeof__(MPI_Send) *send;
    __typeof__(MPI_Recv) *recv;
    __typeof__(MPI_Isend) *isend;
    __typeof__(MPI_Irecv) *irecv;
    __typeof__(MPI_Waitall) *waitall;
};

static struct functions look_up(void *library)
{
    struct functions found;
    *(void **)&found.send = dlsym(library, "MPI_Send");
    *(void **)&found.recv = dlsym(library, "MPI_Recv");
    *(void **)&found.isend = dlsym(library, "MPI_Isend");
    *(void **)&found.irecv = dlsym(library, "MPI_Irecv");
    *(void **)&found.waitall = dlsym(library, "MPI_Waitall");
    return found;
}

static void ping_pong(const struct functions *mpi, int rank)
{
    double word = 0;
    if (rank == 0)
        mpi->send(&word, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    mpi->recv(&word, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        mpi->send(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void exchange(const struct functions *mpi, int rank)
{
    double words[2] = {0};
    MPI_Request requests[2];
    mpi->irecv(&words[0], 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    mpi->isend(&words[1], 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    mpi->waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void compare(const char *name, void (*round_trip)(const struct functions *, int),
                    const struct functions ways[2], int rank)
{
    double ratios[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double seconds[2];
        for (int turn = 0; turn < 2; turn++) {
            int way = (i + turn) % 2;
            double began = MPI_Wtime();
            for (int j = 0; j < ROUND_TRIPS; j++)
                round_trip(&ways[way], rank);
            seconds[way] = MPI_Wtime() - began;
        }
        ratios[i] = seconds[0] / seconds[1];
    }
    if (rank == 0)
        printf("%s: %.3f of the host's time\n", name, samples_percentile(ratios, SAMPLES, 50));
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* The interposer has no MPI_Wtime, so that one leads to the host's library. */
    Dl_info host;
    if (size != 2 || !dladdr(dlsym(RTLD_DEFAULT, "MPI_Wtime"), &host)) {
        fprintf(stderr, "messages needs 2 ranks, and an MPI that is a shared library\n");
        MPI_Finalize();
        return 2;
    }
    const struct functions ways[2] = {look_up(RTLD_DEFAULT),
                                      look_up(dlopen(host.dli_fname, RTLD_NOW | RTLD_NOLOAD))};
    /* This is a program that has had a request served. */
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    compare("send and receive", ping_pong, ways, rank);
    compare("isend, irecv and waitall", exchange, ways, rank);
    return MPI_Finalize();
}
