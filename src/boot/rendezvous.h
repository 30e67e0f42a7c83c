/* The first round of a job. The ranks compare versions, and those of a node come to share an arena.
 *
 * No rank knows its neighbours yet, and finding them takes all ranks' records. So they race to bind
 * one socket name, and only the winner reads the records. It then hands its arena to the others. */
#ifndef TT_BOOT_RENDEZVOUS_H
#define TT_BOOT_RENDEZVOUS_H

#include "boot/boot.h"
#include "mem/handoff.h"

/* The first record of every release has 32 bytes and begins with its version, so that any two can
 * refuse each other. */
struct tt_greeting {
    char version[8];
    uint64_t random; /* rank 0's is the job's secret, and the last rank's names the socket */
    uint64_t node;
    struct tt_handoff_address mailbox;
    uint8_t addresses; /* how many the rank's host has */
    uint8_t format;    /* of the later records */
};

struct tt_rendezvous {
    struct tt_field greetings;
    struct tt_failure sharing; /* why this rank has no arena, or could not hand it out */
    int claim;                 /* the winner's socket, or -1 */
};

/* All ranks call this together, with the node and the addresses of `mine` set. It leaves `arena`
 * closed for a rank that is alone on its node. */
tutti_status tt_rendezvous_hold(struct tt_rendezvous *rendezvous, struct tt_boot *boot,
                                struct tt_arena *arena, struct tt_greeting mine);
/* This is for after the next fence, when no late rank can win the race any more. */
void tt_rendezvous_end(struct tt_rendezvous *rendezvous);

#endif
