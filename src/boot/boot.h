/* How ranks learn who they are and exchange records before any transport exists. */
#ifndef TT_BOOT_BOOT_H
#define TT_BOOT_BOOT_H

#include "base/error.h"

struct tt_boot;

/* Records are exchanged in numbered rounds, each of one size on all ranks. */
struct tt_boot_ops {
    /* All ranks call this together. Once it returns, any rank's record can be fetched. */
    tutti_status (*publish)(struct tt_boot *boot, int round, const void *record, size_t bytes);
    tutti_status (*fetch)(struct tt_boot *boot, int round, int rank, void *record, size_t bytes);
    /* This says that the round will not be fetched from again. It may be NULL. */
    void (*forget)(struct tt_boot *boot, int round);
    void (*close)(struct tt_boot *boot);
    /* This fails if the launcher has told of a rank's death. It may be NULL. */
    tutti_status (*check)(struct tt_boot *boot);
};

struct tt_boot {
    const struct tt_boot_ops *ops;
    int rank;
    int size;
    int rounds;
    double timeout; /* these two are the settings, for a launcher that can be waited for in steps */
    double late_after;
    struct tt_failure failure; /* once ranks are out of step, every later round fails with it */
};

/* Uses `group` if there is one, else the launcher's PMIx or PMI, else makes a job of one rank. */
tutti_status tt_boot_open(const tutti_group *group, struct tt_boot **boot);
void tt_boot_close(struct tt_boot *boot);

/* Publishes a record for peers to fetch on first use, and gives the round to fetch it from. */
tutti_status tt_boot_publish(struct tt_boot *boot, const void *record, size_t bytes, int *round);
tutti_status tt_boot_fetch(struct tt_boot *boot, int round, int rank, void *record, size_t bytes);
void tt_boot_forget(struct tt_boot *boot, int round);

/* Fails if a rank is known to have died. Whoever waits between two rounds calls it now and then. */
tutti_status tt_boot_check(struct tt_boot *boot);

/* Succeeds on all ranks if `mine` is TUTTI_OK on all. Otherwise each fails, with its own message
 * if it has one and else with the lowest failed rank's, so that none is left waiting. */
tutti_status tt_boot_agree(struct tt_boot *boot, tutti_status mine);

tutti_status tt_boot_open_group(const tutti_group *group, struct tt_boot **boot);
tutti_status tt_boot_open_pmix(struct tt_boot **boot);
tutti_status tt_boot_open_pmi(struct tt_boot **boot);

#endif
