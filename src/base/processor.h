/* The processors on which the usual way to move data has been measured, and found slower. */
#ifndef TT_BASE_PROCESSOR_H
#define TT_BASE_PROCESSOR_H

/* If a node's ranks differ, all go by the one that comes last here. */
enum tt_processor {
    TT_OTHER_PROCESSOR,
    TT_ZEN_3,
    TT_ZEN_5,        /* and later */
    TT_SKYLAKE_XEON, /* with Cascade Lake and Cooper Lake, which are the same model */
    TT_PROCESSORS
};

enum tt_processor tt_processor(void);

#endif
