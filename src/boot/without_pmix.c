/* This takes the place of the folder pmix in a build without PMIx's headers. */
#include "boot/boot.h"

tutti_status tt_boot_open_pmix(struct tt_boot **boot)
{
    (void)boot;
    return TT_FAIL(TUTTI_ERR_LAUNCHER,
                   "the launcher offers PMIx, but this Tutti was built without it; install "
                   "libpmix-dev or pmix-devel, and build it again");
}
