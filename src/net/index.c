#include "net/index.h"

#include <stdlib.h>

enum {
    FIRST_BUCKETS = 64
};

static struct tt_link *make_buckets(size_t count)
{
    struct tt_link *buckets = calloc(count, sizeof *buckets);
    for (size_t i = 0; buckets && i < count; i++)
        tt_list_init(&buckets[i]);
    return buckets;
}

tutti_status tt_index_init(struct tt_index *index)
{
    *index = (struct tt_index){make_buckets(FIRST_BUCKETS), FIRST_BUCKETS, 0};
    return index->buckets ? TUTTI_OK : TT_NO_MEMORY("the table of messages");
}

void tt_index_destroy(struct tt_index *index)
{
    free(index->buckets);
}

/* Entries with one key share a bucket before and after, so they keep their order. */
void tt_index_grow(struct tt_index *index)
{
    struct tt_index old = *index;
    struct tt_link *buckets = make_buckets(2 * old.bucket_count);
    if (!buckets)
        return;
    index->buckets = buckets;
    index->bucket_count *= 2;
    for (size_t i = 0; i < old.bucket_count; i++) {
        TT_FOR_EACH (at, &old.buckets[i]) {
            struct tt_index_key key = TT_CONTAINER(at, struct tt_index_entry, link)->key;
            tt_list_append(tt_index_bucket(index, key), at);
        }
    }
    free(old.buckets);
}
