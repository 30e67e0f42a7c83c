/* An intrusive, circular, doubly linked list. The list itself is a link that holds no item. */
#ifndef TT_BASE_LIST_H
#define TT_BASE_LIST_H

#include "base/util.h"

struct tt_link {
    struct tt_link *next, *previous;
};

/* Visits each link in order. The body may remove the link at hand, and no other. */
#define TT_FOR_EACH(at, list)                                                                      \
    for (struct tt_link * (at) = (list)->next, *at##_after = (at)->next; (at) != (list);           \
         (at) = at##_after, at##_after = (at)->next)

static inline void tt_list_init(struct tt_link *list)
{
    list->next = list;
    list->previous = list;
}

static inline bool tt_list_is_empty(const struct tt_link *list)
{
    return list->next == list;
}

static inline void tt_list_append(struct tt_link *list, struct tt_link *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

/* Leaves the link on its own, so that removing it again does no harm. */
static inline void tt_list_remove(struct tt_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    tt_list_init(link);
}

/* Removes the first of a list that is not empty. */
static inline struct tt_link *tt_list_pop(struct tt_link *list)
{
    struct tt_link *first = list->next;
    list->next = first->next;
    list->next->previous = list;
    tt_list_init(first);
    return first;
}

static inline bool tt_is_listed(const struct tt_link *link)
{
    return link->next != link;
}

#endif
