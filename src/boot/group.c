/* Bootstrap through the caller's own allgather. */
#include <stdlib.h>
#include <string.h>

#include "boot/boot.h"

struct group_boot {
    struct tt_boot base;
    tutti_group group;
    char *records; /* of the latest round, unless the group fetches them */
};

static struct group_boot *from_base(struct tt_boot *boot)
{
    return TT_CONTAINER(boot, struct group_boot, base);
}

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    (void)round;
    struct group_boot *self = from_base(boot);
    if (!self->group.fetch) {
        self->records = malloc((size_t)boot->size * bytes);
        if (!self->records)
            return TT_NO_MEMORY("the ranks' records");
    }
    int result = self->group.allgather(record, self->records, bytes, self->group.context);
    if (result != 0)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "the group's allgather returned %d", result);
    return TUTTI_OK;
}

static tutti_status fetch(struct tt_boot *boot, int round, int first, int count, char *records)
{
    const struct group_boot *self = from_base(boot);
    size_t bytes = boot->tables[round].record_bytes;
    if (!self->group.fetch) {
        memcpy(records, self->records + (size_t)first * bytes, (size_t)count * bytes);
        return TUTTI_OK;
    }
    int result = self->group.fetch(first, count, records, bytes, self->group.context);
    if (result != 0)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "the group's fetch returned %d", result);
    return TUTTI_OK;
}

static void forget(struct tt_boot *boot)
{
    free(from_base(boot)->records);
    from_base(boot)->records = NULL;
}

static void close_group(struct tt_boot *boot)
{
    forget(boot);
    free(from_base(boot));
}

tutti_status tt_boot_open_group(const tutti_group *group, struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, forget, .close = close_group};
    if (group->struct_size < offsetof(tutti_group, fetch))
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
    memcpy(&self->group, group, tt_min(group->struct_size, sizeof *group));
    *boot = &self->base;
    return TUTTI_OK;
}
