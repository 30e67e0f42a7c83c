/* Any tuning file is refused with a message, or gives a model that can choose an algorithm. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plan/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const uint64_t nodes[] = {1, 1, 2, 2, 3};
    static const struct tt_forced nothing;
    int file = memfd_create("tuning", 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct tt_model model = tt_model_default();
    struct tt_layout layout = {0};
    if (write(file, data, bytes) != (ssize_t)bytes ||
        tt_layout_init(&layout, nodes, TT_LENGTH(nodes)) != TUTTI_OK)
        abort();
    if (tt_model_load(&model, path) == TUTTI_OK)
        tt_plan_choose(&(struct tt_planner){&layout, &model, &nothing},
                       &(struct tt_problem){.collective = TT_ALLREDUCE, .bytes = TT_MIB});
    else if (!*tutti_last_error())
        abort();
    tt_layout_destroy(&layout);
    close(file);
    return 0;
}
