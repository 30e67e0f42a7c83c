/* Takes the members' votes up a tree, and the verdict down again. Votes and verdicts are passed on
 * as they come, whatever this rank is doing. */
#include "net/multicast/state.h"

static void tell(const struct tt_group *group, int rank, enum tt_group_frame kind, uint64_t epoch,
                 enum tt_vote vote)
{
    uint8_t byte = (uint8_t)vote;
    tt_group_tell(group, rank, kind, epoch, (struct iovec){&byte, sizeof byte});
}

void tt_group_take_verdict(struct tt_group *group, uint64_t epoch, enum tt_vote verdict)
{
    group->verdicts[epoch % TT_OPEN_BALLOTS] = verdict;
    group->judged = epoch + 1;
    for (int i = 0; i < group->voters.child_count; i++)
        tell(group, group->voters.children[i], TT_GROUP_VERDICT, epoch, verdict);
}

void tt_group_count_vote(struct tt_group *group, uint64_t epoch, int voter, enum tt_vote vote)
{
    struct tt_group_ballot *ballot = &group->ballots[epoch % TT_OPEN_BALLOTS];
    if (ballot->count == TT_LENGTH(ballot->voters))
        return;
    if (ballot->count == 0 || vote < ballot->least)
        ballot->least = vote;
    ballot->voters[ballot->count++] = voter;
    if (!group->is_open || ballot->count <= group->voters.child_count)
        return;
    ballot->count = 0;
    if (group->voters.parent >= 0)
        tell(group, group->voters.parent, TT_GROUP_VOTE, epoch, ballot->least);
    else
        tt_group_take_verdict(group, epoch, ballot->least);
}

static bool has_voted(const struct tt_group_ballot *ballot, int rank)
{
    for (int i = 0; i < ballot->count; i++)
        if (ballot->voters[i] == rank)
            return true;
    return false;
}

/* This member has voted, so an empty ballot is one that has gone up. */
int tt_group_missing_voter(const struct tt_group *group, uint64_t epoch)
{
    const struct tt_group_ballot *ballot = &group->ballots[epoch % TT_OPEN_BALLOTS];
    for (int i = 0; i < group->voters.child_count && ballot->count > 0; i++)
        if (!has_voted(ballot, group->voters.children[i]))
            return group->voters.children[i];
    return group->voters.parent;
}
