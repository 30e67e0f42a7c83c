/* libpmix is loaded only when a launcher offers PMIx, so programs start on hosts that lack it. */
#ifndef TT_BOOT_PMIX_LIBRARY_H
#define TT_BOOT_PMIX_LIBRARY_H

#include <pmix.h>

#include "base/error.h"

#define TT_PMIX_FUNCTIONS(each)                                                                    \
    each(PMIx_Commit) each(PMIx_Error_string) each(PMIx_Fence_nb) each(PMIx_Finalize)              \
        each(PMIx_Get) each(PMIx_Init) each(PMIx_Initialized) each(PMIx_Put)                       \
            each(PMIx_Query_info_nb)

#define TT_PMIX_POINTER(name) __typeof__(name) *(name);

extern struct tt_pmix {
    TT_PMIX_FUNCTIONS(TT_PMIX_POINTER)
    void (*destruct_value)(pmix_value_t *value); /* NULL before PMIx 4.2 */
} tt_pmix;

/* It fills `tt_pmix` the first time. */
tutti_status tt_pmix_load(void);

/* Frees what PMIx_Get has given. PMIx's own macro for that would link the library. */
void tt_pmix_release(pmix_value_t *value);

#endif
