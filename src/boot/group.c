/* Bootstrap through the caller's own allgather. */
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "boot/boot.h"

struct table {
    struct tt_link link;
    int round;
    char records[];
};

struct group_boot {
    struct tt_boot base;
    tutti_group group;
    struct tt_link tables;
};

static struct group_boot *from_base(struct tt_boot *boot)
{
    return TT_CONTAINER(boot, struct group_boot, base);
}

static struct table *find_table(struct tt_boot *boot, int round)
{
    TT_FOR_EACH (at, &from_base(boot)->tables) {
        struct table *table = TT_CONTAINER(at, struct table, link);
        if (table->round == round)
            return table;
    }
    return NULL;
}

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    struct group_boot *self = from_base(boot);
    struct table *table = malloc(sizeof *table + (size_t)boot->size * bytes);
    if (!table)
        return TT_NO_MEMORY("the ranks' records");
    table->round = round;
    tt_list_append(&self->tables, &table->link);
    int result = self->group.allgather(record, table->records, bytes, self->group.context);
    if (result != 0)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "the group's allgather returned %d", result);
    return TUTTI_OK;
}

static tutti_status fetch(struct tt_boot *boot, int round, int rank, void *record, size_t bytes)
{
    const struct table *table = find_table(boot, round);
    if (!table)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "rank %d has published no record %d", rank, round);
    memcpy(record, table->records + (size_t)rank * bytes, bytes);
    return TUTTI_OK;
}

static void forget(struct tt_boot *boot, int round)
{
    struct table *table = find_table(boot, round);
    if (table)
        tt_list_remove(&table->link);
    free(table);
}

static void close_group(struct tt_boot *boot)
{
    struct group_boot *self = from_base(boot);
    TT_FOR_EACH (at, &self->tables)
        free(TT_CONTAINER(at, struct table, link));
    free(self);
}

tutti_status tt_boot_open_group(const tutti_group *group, struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, forget, close_group, NULL};
    if (group->struct_size < sizeof *group)
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "the group's struct_size is %zu, not sizeof(tutti_group)",
                       group->struct_size);
    if (group->rank < 0 || group->rank >= group->size)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "a group of %d has no rank %d", group->size,
                       group->rank);
    if (!group->allgather)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "the group's allgather is null");
    struct group_boot *self = calloc(1, sizeof *self);
    if (!self)
        return TT_NO_MEMORY("the bootstrap");
    self->base = (struct tt_boot){.ops = &ops, .rank = group->rank, .size = group->size};
    self->group = *group;
    tt_list_init(&self->tables);
    *boot = &self->base;
    return TUTTI_OK;
}
