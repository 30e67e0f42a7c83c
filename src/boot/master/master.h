/* Bootstrap without a launcher. All ranks call rank 0 at a known address, the *master*, where a
 * thread holds their records as a launcher's server would. */
#ifndef TT_BOOT_MASTER_MASTER_H
#define TT_BOOT_MASTER_MASTER_H

#include "boot/boot.h"

struct tt_master {
    int rank;
    int size;
    char host[256];
    int port;
    /* torchrun's store holds that port, so rank 0 takes another and posts it there. */
    bool has_store;
    bool has_other_nodes; /* false if that is not known */
};

/* address.c. These read the options' rank, size and address, and torchrun's variables. */
tutti_status tt_master_from_options(const tutti_options *options, struct tt_master *master);
tutti_status tt_master_from_environment(struct tt_master *master);

/* client.c */
tutti_status tt_boot_open_master(const struct tt_master *master, struct tt_boot **boot);

#endif
