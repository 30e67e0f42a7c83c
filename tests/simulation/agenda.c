#include "agenda.h"

#include <stdbool.h>

#include "../support/expect.h"

struct moment {
    double time;
    uint64_t serial;
    size_t taken;
    size_t count;
    size_t capacity;
    struct event *events;
};

static void *make_room(void *items, size_t count, size_t *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 4;
    void *grown = realloc(items, *capacity * item_bytes);
    EXPECT(grown, "no memory for events");
    return grown;
}

static struct moment **recent_at(struct agenda *agenda, double time)
{
    uint64_t femtoseconds = (uint64_t)(time * 1e15);
    return &agenda->recent[(femtoseconds * UINT64_C(0x9e3779b97f4a7c15) >> 32) % RECENT_MOMENTS];
}

static bool is_earlier(const struct moment *a, const struct moment *b)
{
    return a->time < b->time || (a->time == b->time && a->serial < b->serial);
}

static struct moment *add_moment(struct agenda *agenda, double time)
{
    struct moment *moment = allocate(sizeof *moment);
    *moment = (struct moment){time, agenda->serials++};
    size_t hole = ++agenda->count;
    agenda->heap = make_room(agenda->heap, hole, &agenda->capacity, sizeof(struct moment *));
    for (; hole > 1 && is_earlier(moment, agenda->heap[hole / 2]); hole /= 2)
        agenda->heap[hole] = agenda->heap[hole / 2];
    agenda->heap[hole] = moment;
    return moment;
}

static void drop_first_moment(struct agenda *agenda)
{
    struct moment **heap = agenda->heap;
    struct moment *first = heap[1];
    struct moment *last = heap[agenda->count--];
    size_t hole = 1;
    for (size_t child = 2; child <= agenda->count; hole = child, child *= 2) {
        child += child < agenda->count && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], last))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    if (*recent_at(agenda, first->time) == first)
        *recent_at(agenda, first->time) = NULL;
    free(first->events);
    free(first);
}

void agenda_add(struct agenda *agenda, double time, struct event event)
{
    struct moment **recent = recent_at(agenda, time);
    if (!*recent || (*recent)->time != time)
        *recent = add_moment(agenda, time);
    struct moment *moment = *recent;
    moment->events = make_room(moment->events, moment->count, &moment->capacity, sizeof event);
    moment->events[moment->count++] = event;
}

struct event agenda_take(struct agenda *agenda, double *time)
{
    struct moment *first = agenda->heap[1];
    struct event event = first->events[first->taken++];
    *time = first->time;
    if (first->taken == first->count)
        drop_first_moment(agenda);
    return event;
}

void agenda_destroy(struct agenda *agenda)
{
    for (size_t i = 1; i <= agenda->count; i++) {
        free(agenda->heap[i]->events);
        free(agenda->heap[i]);
    }
    free(agenda->heap);
}
