/* Makes address handles in the background.
 *
 * On RoCE, ibv_create_ah asks the kernel for the peer's MAC address, and sleeps for a second if ARP
 * has no answer. That is so for every pair of rails that are not connected. So threads make the
 * call, which hold no lock of the rank's, and end when there is nothing left to do. */
#ifndef TT_NET_NIC_RESOLVER_H
#define TT_NET_NIC_RESOLVER_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "net/nic/library.h"

struct tt_resolution {
    struct ibv_pd *pd;
    struct ibv_ah_attr route;

    struct tt_link link;
    atomic_bool is_under_way; /* the last two may be read only while it is not */
    struct ibv_ah *ah;
    int cause; /* of a failure, as an errno value */
};

struct tt_resolver {
    pthread_mutex_t lock;
    pthread_cond_t is_idle;
    struct tt_link waiting;
    int threads;
};

void tt_resolver_open(struct tt_resolver *resolver);
/* It drops the resolutions that have not begun, and waits for the others. */
void tt_resolver_close(struct tt_resolver *resolver);

/* These make the handle in this thread, and in the background. */
void tt_resolve_now(struct tt_resolution *resolution);
void tt_resolve_later(struct tt_resolver *resolver, struct tt_resolution *resolution);

#endif
