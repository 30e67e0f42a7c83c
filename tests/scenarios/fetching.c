/* A rank with a core to itself reads the memory of those that share theirs. */
#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "call.h"

enum {
    LONE_RANK = 2,
    COUNT = 70001, /* four pieces */
};

static bool is_counting;
static int reads;
static int reads_allowed;

/* In the C library's stead, to count the reads, and to refuse them as a container would. All
 * other scenarios, and the verbs model under them, come through here too. */
__attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (!is_counting || reads++ < reads_allowed)
        return syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags);
    errno = EPERM;
    return -1;
}

static void alltoall(bool in_place, tutti_comm *comm)
{
    static uint64_t seed;
    check_call(
        &(struct call){ALLTOALL, {TUTTI_I64, TUTTI_SUM, ++seed}, COUNT, .in_place = in_place},
        comm);
}

/* A new communicator has yet to find its cores far apart, so its first call is sure to try. */
static int count_reads(int allowed, bool in_place, tutti_comm *world)
{
    tutti_comm *comm = NULL;
    EXPECT_OK(tutti_comm_dup(world, &comm));
    reads = 0;
    reads_allowed = allowed;
    is_counting = true;
    for (int call = 0; call < 3; call++)
        alltoall(in_place, comm);
    is_counting = false;
    EXPECT_OK(tutti_comm_free(comm));
    return reads;
}

/* Ranks 0 and 1 must share a core. With STRANGERS, process ids mean nothing to other ranks. */
void fetched_pieces(tutti_comm *world)
{
    bool is_lone = tutti_rank(world) == LONE_RANK;
    int count = count_reads(INT_MAX, false, world);
    EXPECT(!is_lone              ? count == 0
           : getenv("STRANGERS") ? count == 1
                                 : count >= 2,
           "%d reads", count);
    count = count_reads(INT_MAX, true, world);
    EXPECT(count == 0, "%d reads in place", count);
    for (int allowed = 0; allowed < (getenv("STRANGERS") ? 1 : 2); allowed++) {
        count = count_reads(allowed, false, world);
        EXPECT(count == (is_lone ? allowed + 1 : 0), "%d reads, of %d allowed", count, allowed);
    }
}
