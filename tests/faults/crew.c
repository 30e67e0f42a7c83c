#include "crew.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"

struct meeting {
    atomic_int arrivals;
    atomic_bool has_lost_one;
    char records[2][MOST_MEMBERS][2048];
};

static tutti_group group;
static char fabric[4096];

void *share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED, "no memory");
    return memory;
}

double seconds_now(void)
{
    return (double)tt_now() / TT_SECOND;
}

static int allgather(const void *mine, void *all, size_t bytes, void *context)
{
    static int round;
    struct meeting *meeting = context;
    EXPECT(bytes <= sizeof meeting->records[0][0], "a record of %zu bytes", bytes);
    memcpy(meeting->records[++round % 2][group.rank], mine, bytes);
    for (meeting->arrivals++; meeting->arrivals < round * group.size; usleep(20))
        if (meeting->has_lost_one && meeting->arrivals < round * group.size)
            return 1;
    for (int rank = 0; rank < group.size; rank++)
        memcpy((char *)all + (size_t)rank * bytes, meeting->records[round % 2][rank], bytes);
    return 0;
}

void crew_start(struct crew *crew)
{
    snprintf(fabric, sizeof fabric, "%s/fabric-%d", getenv("TMPDIR"), getpid());
    setenv("VERBS_MODEL_FABRIC", fabric, 1);
    crew->meeting = share(sizeof *crew->meeting);
    fflush(NULL);
    for (int rank = 0; rank < crew->size; rank++) {
        crew->pids[rank] = fork();
        EXPECT(crew->pids[rank] >= 0, "no process");
        if (crew->pids[rank] > 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        EXPECT(!crew->hosts ||
                   (unshare(CLONE_NEWUTS) == 0 && sethostname(&crew->hosts[rank], 1) == 0),
               "no host name of its own");
        group = (tutti_group){sizeof group, rank, crew->size, allgather, crew->meeting};
        crew->work(&(tutti_options){sizeof(tutti_options), &group}, crew->argument);
        exit(0);
    }
}

bool crew_wait(struct crew *crew, double seconds)
{
    bool is_in_time = true;
    double deadline = seconds_now() + seconds;
    for (int left = crew->size; left > 0; usleep(500)) {
        is_in_time &= seconds_now() < deadline;
        for (int rank = 0; rank < crew->size; rank++) {
            if (crew->pids[rank] > 0 && !is_in_time)
                kill(crew->pids[rank], SIGKILL);
            if (crew->pids[rank] == 0 ||
                waitpid(crew->pids[rank], &crew->statuses[rank], WNOHANG) <= 0)
                continue;
            crew->pids[rank] = 0;
            crew->meeting->has_lost_one = true;
            left--;
        }
    }
    munmap(crew->meeting, sizeof *crew->meeting);
    unlink(fabric);
    return is_in_time;
}
