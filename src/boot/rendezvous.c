#include "boot/rendezvous.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    FORMAT = 1,
    LOOK_UP_EVERY = 100, /* milliseconds */
};

_Static_assert(sizeof(struct tt_greeting) == 32, "other releases expect this size");
_Static_assert(sizeof PACKAGE_VERSION <= 8, "the version must fit a greeting");

struct meeting {
    struct tt_rendezvous *rendezvous;
    struct tt_boot *boot;
    struct tt_arena *arena;
    struct tt_greeting mine;
    uint64_t secret;
    uint64_t name;
    int mailbox;
};

static tutti_status compare_versions(const struct meeting *meeting, int rank,
                                     const struct tt_greeting *theirs)
{
    bool is_same_release = memcmp(theirs->version, meeting->mine.version, 8) == 0;
    if (is_same_release && theirs->format == FORMAT)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_LAUNCHER,
                   "rank %d runs %sTutti %.8s and rank %d runs %s; all must load the same libtutti",
                   rank, is_same_release ? "another build of " : "", theirs->version,
                   meeting->boot->rank, PACKAGE_VERSION);
}

static tutti_status read_random(const struct meeting *meeting, int rank, uint64_t *random)
{
    struct tt_greeting theirs;
    TT_TRY(meeting->boot->ops->fetch(meeting->boot, 0, rank, 1, (char *)&theirs));
    *random = theirs.random;
    return compare_versions(meeting, rank, &theirs);
}

static tutti_status read_all(const struct meeting *meeting)
{
    struct tt_boot *boot = meeting->boot;
    TT_TRY(tt_boot_collect(boot));
    for (int rank = 0; rank < boot->size; rank++) {
        const struct tt_greeting *theirs = tt_boot_read(boot, meeting->rendezvous->greetings, rank);
        TT_TRY(compare_versions(meeting, rank, theirs));
        boot->sharers += theirs->node == meeting->mine.node;
    }
    return TUTTI_OK;
}

/* Returns the socket, or -1 with errno set. A stranger can read the name only once it is taken. */
static int claim_node(const struct meeting *meeting)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "tutti-%" PRIx64 "-%" PRIx64,
             meeting->name, meeting->mine.node);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof name) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static tutti_status hand_out_arena(const struct meeting *meeting)
{
    const struct tt_boot *boot = meeting->boot;
    for (int rank = 0; rank < boot->size; rank++) {
        const struct tt_greeting *theirs = tt_boot_read(boot, meeting->rendezvous->greetings, rank);
        if (theirs->node == meeting->mine.node && rank != boot->rank &&
            tt_handoff_is_open(&theirs->mailbox))
            TT_TRY(tt_handoff_send(&theirs->mailbox, meeting->secret, boot->arena->fd));
    }
    return TUTTI_OK;
}

static void keep_arena_if(const struct meeting *meeting, tutti_status status)
{
    tt_failure_keep(&meeting->rendezvous->sharing, status);
    meeting->boot->arena = status == TUTTI_OK ? meeting->arena : NULL;
    if (status != TUTTI_OK)
        tt_arena_close(meeting->arena);
}

/* A winner that fails gives up its claim, which lets the others go on. */
static tutti_status lead(const struct meeting *meeting)
{
    struct tt_rendezvous *rendezvous = meeting->rendezvous;
    keep_arena_if(meeting, tt_arena_create(meeting->arena));
    if (!meeting->boot->arena)
        tt_rendezvous_end(rendezvous);
    TT_TRY(read_all(meeting));
    if (meeting->boot->arena)
        tt_failure_keep(&rendezvous->sharing, hand_out_arena(meeting));
    if (rendezvous->sharing.status != TUTTI_OK)
        tt_rendezvous_end(rendezvous);
    return TUTTI_OK;
}

/* Returns once this rank has the arena, or has tried to lead in the place of a winner that is gone.
 * In the second case the winner has failed, and the next round shows that to all. */
static tutti_status lead_or_follow(const struct meeting *meeting)
{
    struct tt_rendezvous *rendezvous = meeting->rendezvous;
    struct tt_boot_wait wait = {"the rank of its node that reads the launcher's records", tt_now(),
                                meeting->boot->rank < 2};
    int fd = -1;
    while (fd < 0) {
        rendezvous->claim = claim_node(meeting);
        if (rendezvous->claim >= 0)
            return lead(meeting);
        if (errno != EADDRINUSE) {
            keep_arena_if(meeting, TT_FAIL(TUTTI_ERR_RESOURCE, "cannot bind a Unix socket: %s",
                                           tt_errno_text(errno)));
            return read_all(meeting);
        }
        TT_TRY(tt_boot_watch(meeting->boot, &wait));
        poll(&(struct pollfd){meeting->mailbox, POLLIN, 0}, 1, LOOK_UP_EVERY);
        tutti_status status = tt_handoff_receive(meeting->mailbox, meeting->secret, &fd);
        if (status != TUTTI_OK) {
            keep_arena_if(meeting, status);
            return read_all(meeting);
        }
    }
    keep_arena_if(meeting, tt_arena_attach(meeting->arena, fd));
    return read_all(meeting);
}

static tutti_status meet(struct meeting *meeting)
{
    struct tt_boot *boot = meeting->boot;
    struct tt_rendezvous *rendezvous = meeting->rendezvous;
    struct tt_greeting *mine = &meeting->mine;
    if (getrandom(&mine->random, sizeof mine->random, 0) != sizeof mine->random)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "getrandom: %s", tt_errno_text(errno));
    if (boot->size > 1)
        tt_failure_keep(&rendezvous->sharing, tt_handoff_open(&meeting->mailbox, &mine->mailbox));
    rendezvous->greetings = tt_boot_post(boot, mine, sizeof *mine);
    TT_TRY(tt_boot_fence(boot));
    if (!tt_handoff_is_open(&mine->mailbox))
        return read_all(meeting);
    TT_TRY(read_random(meeting, 0, &meeting->secret));
    TT_TRY(read_random(meeting, boot->size - 1, &meeting->name));
    return lead_or_follow(meeting);
}

tutti_status tt_rendezvous_hold(struct tt_rendezvous *rendezvous, struct tt_boot *boot,
                                struct tt_arena *arena, struct tt_greeting mine)
{
    *rendezvous = (struct tt_rendezvous){.claim = -1};
    memcpy(mine.version, PACKAGE_VERSION, sizeof PACKAGE_VERSION);
    mine.format = FORMAT;
    struct meeting meeting = {rendezvous, boot, arena, mine, .mailbox = -1};
    tutti_status status = meet(&meeting);
    if (meeting.mailbox >= 0)
        close(meeting.mailbox);
    if (status != TUTTI_OK)
        tt_rendezvous_end(rendezvous);
    if (boot->sharers == 1) {
        boot->arena = NULL;
        rendezvous->sharing.status = TUTTI_OK;
        tt_arena_close(arena);
    }
    return status;
}

void tt_rendezvous_end(struct tt_rendezvous *rendezvous)
{
    if (rendezvous->claim >= 0)
        close(rendezvous->claim);
    rendezvous->claim = -1;
}
