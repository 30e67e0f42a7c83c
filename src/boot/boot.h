/* How ranks learn who they are and exchange records before any transport exists.
 *
 * A fence of the launcher is slow, so each round carries all that is known by then: every layer
 * posts its fields, and one exchange publishes them as the rank's record. One rank of each node
 * then reads all ranks' records into a table in the node's arena. */
#ifndef TT_BOOT_BOOT_H
#define TT_BOOT_BOOT_H

#include "base/error.h"
#include "mem/arena.h"

enum {
    TT_LONGEST_RECORD = 8 * 1024
};

struct tt_boot;

struct tt_boot_ops {
    /* All ranks call this together, with records of one size. */
    tutti_status (*publish)(struct tt_boot *boot, int round, const void *record, size_t bytes);
    /* Gets the records of `count` ranks from `first` on, in the latest round. */
    tutti_status (*fetch)(struct tt_boot *boot, int round, int first, int count, char *records);
    /* This says that the latest round will not be fetched from again. It may be NULL. */
    void (*forget)(struct tt_boot *boot);
    void (*close)(struct tt_boot *boot);
    /* This fails if the launcher has told of a rank's death. It may be NULL. */
    tutti_status (*check)(struct tt_boot *boot);
    /* This says that no round will follow. It may be NULL. */
    void (*end)(struct tt_boot *boot);
};

/* All ranks' records of one round. */
struct tt_boot_table {
    char *records;
    size_t record_bytes;
    struct tt_extent extent; /* not mapped if the table is this rank's own */
};

struct tt_boot {
    const struct tt_boot_ops *ops;
    int rank;
    int size;
    uint64_t leaf_switch; /* as in struct tt_host */
    double timeout; /* these two are the settings, for a launcher that can be waited for in steps */
    double late_after;
    int (*interrupt)(void *context); /* the program's, or NULL */
    void *interrupt_context;
    struct tt_failure failure; /* once ranks are out of step, every later round fails with it */
    struct tt_arena *arena;    /* NULL unless the tables are shared */
    int sharers;
    int rounds;
    struct tt_boot_table tables[TT_MOST_ROUNDS];
    size_t posted;
    char record[TT_LONGEST_RECORD]; /* for the next round */
};

/* Where in the ranks' records something lies. */
struct tt_field {
    int round;
    size_t offset;
};

/* One step of the start-up, which must succeed on all ranks to be of use on any. */
struct tt_ballot {
    struct tt_field field;
    struct tt_failure own;
};

/* boot.c */
/* Uses what the options give, else the launcher's PMIx or PMI, else torchrun's variables, and else
 * makes a job of one rank. */
tutti_status tt_boot_open(const tutti_options *options, struct tt_boot **boot);
/* For when the start-up has succeeded. The records stay. */
void tt_boot_end(struct tt_boot *boot);
void tt_boot_close(struct tt_boot *boot);

tutti_status tt_boot_open_group(const tutti_group *group, struct tt_boot **boot);
tutti_status tt_boot_open_pmix(struct tt_boot **boot);
tutti_status tt_boot_open_pmi(struct tt_boot **boot);

/* rounds.c */
/* Adds a field to the next record. All ranks post the same sizes in the same order, even those that
 * have failed and have nothing to say. */
struct tt_field tt_boot_post(struct tt_boot *boot, const void *data, size_t bytes);
/* All ranks call this together. It is a fence and then a collect. */
tutti_status tt_boot_exchange(struct tt_boot *boot);
tutti_status tt_boot_fence(struct tt_boot *boot);
tutti_status tt_boot_collect(struct tt_boot *boot);
/* This is the `fetch` of a launcher that gives one rank's record at a time. */
typedef tutti_status tt_fetch_one_fn(struct tt_boot *boot, int round, int rank, void *record,
                                     size_t bytes);
tutti_status tt_boot_fetch_each(struct tt_boot *boot, int round, int first, int count,
                                char *records, tt_fetch_one_fn *fetch_one);
/* Frees a round's table. */
void tt_boot_forget(struct tt_boot *boot, int round);

/* Returns what a rank has posted, aligned to 8 bytes. The round must have been collected. */
static inline const void *tt_boot_read(const struct tt_boot *boot, struct tt_field field, int rank)
{
    const struct tt_boot_table *table = &boot->tables[field.round];
    return table->records + (size_t)rank * table->record_bytes + field.offset;
}

/* Posts this rank's outcome, and keeps its error message. */
void tt_boot_vote(struct tt_boot *boot, tutti_status mine, struct tt_ballot *ballot);
/* All ranks call this together after the exchange. It succeeds if all voted TUTTI_OK. Otherwise
 * each fails, with its own message if it has one, and else with the lowest failed rank's, which
 * costs another round. */
tutti_status tt_boot_count(struct tt_boot *boot, const struct tt_ballot *ballot);
/* A vote, an exchange and a count. */
tutti_status tt_boot_agree(struct tt_boot *boot, tutti_status mine);

/* Fails if a rank is known to have died, or if the program interrupts. Whoever waits between two
 * rounds calls it now and then. */
tutti_status tt_boot_check(struct tt_boot *boot);

/* How long a rank has waited during the start-up. */
struct tt_boot_wait {
    const char *awaited;
    int64_t since;
    bool may_report;
};

/* Does tt_boot_check, reports a long wait once, and fails when TUTTI_TIMEOUT asks for that. */
tutti_status tt_boot_watch(struct tt_boot *boot, struct tt_boot_wait *wait);

#endif
