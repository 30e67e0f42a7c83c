/* The memory for unexpected messages, which is reused. */
#include <stdlib.h>

#include "net/peer.h"

/* These are enough that a steady program never allocates, and take at most 4 MiB. */
enum {
    MOST_SPARES = 64,
    FIRST_SPARES = 16,
};

struct tt_unexpected *tt_unexpected_take(struct tt_net *net, size_t bytes)
{
    TT_FOR_EACH (at, &net->spare_unexpected) {
        struct tt_unexpected *spare = TT_CONTAINER(at, struct tt_unexpected, link);
        if (spare->capacity >= bytes) {
            tt_list_remove(at);
            net->spare_count--;
            return spare;
        }
    }
    size_t capacity = tt_max(bytes, TT_SMALLEST_UNEXPECTED);
    struct tt_unexpected *unexpected = malloc(sizeof *unexpected + capacity);
    if (unexpected) {
        tt_list_init(&unexpected->link);
        unexpected->capacity = capacity;
    }
    return unexpected;
}

void tt_unexpected_stock(struct tt_net *net)
{
    struct tt_unexpected *stock[FIRST_SPARES];
    for (size_t i = 0; i < TT_LENGTH(stock); i++)
        stock[i] = tt_unexpected_take(net, 0);
    for (size_t i = 0; i < TT_LENGTH(stock); i++)
        if (stock[i])
            tt_unexpected_release(net, stock[i]);
}

void tt_unexpected_release(struct tt_net *net, struct tt_unexpected *unexpected)
{
    tt_list_remove(&unexpected->link);
    tt_list_append(&net->spare_unexpected, &unexpected->link);
    if (++net->spare_count > tt_min(MOST_SPARES, (size_t)net->peer_cache)) {
        free(TT_CONTAINER(tt_list_pop(&net->spare_unexpected), struct tt_unexpected, link));
        net->spare_count--;
    }
}
