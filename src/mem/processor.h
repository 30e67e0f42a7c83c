/* All that Tutti knows of particular processors: a row for each on which the usual way to move data
 * has been measured, and found slower. Other code asks the row, and names no processor. */
#ifndef TT_MEM_PROCESSOR_H
#define TT_MEM_PROCESSOR_H

#include "base/util.h"

struct tt_processor {
    /* Non-temporal stores are never quicker than plain ones. */
    bool never_streams;
    /* Long copies are quicker as a loop that prefetches for write than as the C library's. */
    bool prefetches_for_write;
    /* Lines that another core has read are quicker to write again than lines from the L3 are. */
    bool rewrites_hot_lines;
    /* A load from another core takes nearly as long as one from memory, though the two share an L3.
     * So timing it cannot tell a far core from a near one. */
    bool hides_distance;
    /* `rep movsb` gets lines to a core under another L3 sooner than non-temporal stores do. */
    bool reaches_far_by_movsb;
    /* Non-temporal stores slow down the reads from a core under another L3. */
    bool streams_hinder_far_reads;
    /* Two ranks do best to swap buffers even when their data has outgrown the L3. */
    bool swaps_past_cache;
    /* Calls that only copy are quicker in the L3 up to this many times the usual size. */
    size_t copy_cache_factor;
};

enum {
    TT_PROCESSORS = 4
};

/* The first row is for all processors that have none of their own. */
extern const struct tt_processor tt_processors[TT_PROCESSORS] __attribute__((visibility("hidden")));

/* Returns the row of the processor that this runs on. */
const struct tt_processor *tt_this_processor(void);

#endif
