/* A hash table that finds the oldest entry with a given sender, context and tag.
 *
 * A program may post thousands of receives in any order, so a walk along one list would take time
 * in the square of their number. Entries live inside what they stand for, and adding one never
 * fails. */
#ifndef TT_NET_INDEX_H
#define TT_NET_INDEX_H

#include "base/error.h"
#include "base/list.h"

struct tt_index_key {
    uint64_t context;
    uint64_t tag;
    int peer;
};

struct tt_index_entry {
    struct tt_link link; /* in its bucket */
    struct tt_index_key key;
    struct tt_index *index; /* NULL while it is in none */
};

struct tt_index {
    struct tt_link *buckets;
    size_t bucket_count; /* a power of two */
    size_t entries;
};

tutti_status tt_index_init(struct tt_index *index);
void tt_index_destroy(struct tt_index *index);
/* Doubles the buckets. Without memory for that, the table only gets slower. */
void tt_index_grow(struct tt_index *index);

static inline struct tt_link *tt_index_bucket(const struct tt_index *index, struct tt_index_key key)
{
    uint64_t mixed = (key.context + (uint64_t)key.peer) * UINT64_C(0xc2b2ae3d27d4eb4f) + key.tag;
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return &index->buckets[mixed >> 32 & (index->bucket_count - 1)];
}

static inline void tt_index_add(struct tt_index *index, struct tt_index_entry *entry,
                                struct tt_index_key key)
{
    if (TT_UNLIKELY(++index->entries > index->bucket_count))
        tt_index_grow(index);
    entry->key = key;
    entry->index = index;
    tt_list_append(tt_index_bucket(index, key), &entry->link);
}

/* It does nothing to an entry that is in no table. */
static inline void tt_index_remove(struct tt_index_entry *entry)
{
    if (!entry->index)
        return;
    entry->index->entries--;
    entry->index = NULL;
    tt_list_remove(&entry->link);
}

/* NULL if there is none. */
static inline struct tt_index_entry *tt_index_find(const struct tt_index *index,
                                                   struct tt_index_key key)
{
    if (index->entries == 0)
        return NULL;
    struct tt_link *bucket = tt_index_bucket(index, key);
    for (struct tt_link *at = bucket->next; at != bucket; at = at->next) {
        struct tt_index_entry *entry = TT_CONTAINER(at, struct tt_index_entry, link);
        if (entry->key.tag == key.tag && entry->key.context == key.context &&
            entry->key.peer == key.peer)
            return entry;
    }
    return NULL;
}

#endif
