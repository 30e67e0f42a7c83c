/* Processes that are not of the job call at its ports. Here a rank plays them. */
#include <arpa/inet.h>
#include <errno.h>

#include "job.h"

enum {
    CALLERS = 300
};

static int call_at(const struct sockaddr_in *port)
{
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(connect(caller, (const struct sockaddr *)port, sizeof *port) == 0, "%m");
    return caller;
}

static size_t find_own_ports(struct sockaddr_in ports[8])
{
    size_t count = 0;
    for (int fd = 0; fd < 256 && count < 8; fd++) {
        int listens = 0;
        ports[count].sin_family = AF_UNSPEC;

        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens &&
            getsockname(fd, (struct sockaddr *)&ports[count], &(socklen_t){sizeof *ports}) == 0)
            count += ports[count].sin_family == AF_INET;
    }
    return count;
}

static bool is_hung_up(int caller)
{
    char word[64];
    ssize_t got = 0;
    while ((got = recv(caller, word, sizeof word, MSG_DONTWAIT)) > 0)
        EXPECT(got == 1, "a stranger is told nothing but that the process runs");
    return got == 0 || errno != EAGAIN;
}

/* On TCP. Some are silent, some send junk, and some are another job, with all right but the secret.
 */
void strangers(tutti_comm *world)
{
    struct sockaddr_in ports[8];
    size_t port_count = find_own_ports(ports);
    EXPECT(port_count == 2, "one for data and one for liveness probes, not %zu", port_count);
    int callers[CALLERS];
    uint64_t random = 1;
    for (int i = 0; i < CALLERS; i++) {
        uint64_t words[64] = {next_random(&random)};
        int32_t ranks[] = {!tutti_rank(world), tutti_rank(world)};
        memcpy(&words[1], ranks, sizeof ranks);
        callers[i] = call_at(&ports[(size_t)i % port_count]);
        size_t lengths[] = {0, 3, 16, sizeof words, 0};
        send(callers[i], words, lengths[(size_t)i % LENGTH(lengths)], MSG_NOSIGNAL);
    }
    for (int left = CALLERS; left > 0; usleep(10000)) {
        left = 0;
        for (int i = 0; i < CALLERS; i++)
            left += !is_hung_up(callers[i]);
        int ranks = 1;
        EXPECT_OK(tutti_allreduce(&ranks, &ranks, 1, TUTTI_I32, TUTTI_SUM, world));
        EXPECT(ranks == tutti_size(world), "got %d", ranks);
        EXPECT_OK(tutti_allreduce(&left, &left, 1, TUTTI_I32, TUTTI_MAX, world));
    }
    for (int i = 0; i < CALLERS; i++)
        close(callers[i]);
}

static int allgather_as_another_release(const void *mine, void *all, size_t bytes, void *comm)
{
    char record[2048];
    memcpy(record, mine, bytes);
    if (tutti_rank(comm) == 1 && strcmp(record, tutti_version()) == 0)
        strncpy(record, "99.0.0", bytes);
    return tutti_allgather(record, all, bytes, TUTTI_U8, comm) != TUTTI_OK;
}

void other_version(tutti_comm *world)
{
    tutti_group group = {sizeof group, tutti_rank(world), tutti_size(world),
                         allgather_as_another_release, world};
    EXPECT_ERROR(tutti_init(&(tutti_options){sizeof(tutti_options), &group}, &(tutti_comm *){NULL}),
                 TUTTI_ERR_LAUNCHER, "rank 1 runs Tutti 99.0.0 and rank ");
}
