#include "reduce/scaling.h"

#include "base/rounding.h"

static void scale_halves(const struct tt_scaling *scaling)
{
    const struct tt_kernels *kernels = scaling->kernels;
    float tile[256];
    for (size_t done = 0; done < scaling->count; done += TT_LENGTH(tile)) {
        size_t count = tt_min(scaling->count - done, TT_LENGTH(tile));
        size_t offset = done * tt_type_size(scaling->type);
        kernels->widen[scaling->type](tile, scaling->from + offset, count);
        kernels->scale[TUTTI_F32](tile, tile, count, scaling->factor);
        kernels->narrow[scaling->type](scaling->to + offset, tile, count);
    }
}

/* The factor is real, so a complex number is scaled as two reals. */
static void scale_as_rounded(const struct tt_scaling *scaling)
{
    tutti_type type = scaling->type;
    if (scaling->kernels->widen[type]) {
        scale_halves(scaling);
        return;
    }
    tutti_type real = type == TUTTI_F32 || type == TUTTI_COMPLEX_F32 ? TUTTI_F32 : TUTTI_F64;
    size_t reals = real == type ? scaling->count : 2 * scaling->count;
    scaling->kernels->scale[real](scaling->to, scaling->from, reals, scaling->factor);
}

void tt_scale(const struct tt_scaling *scaling)
{
    if (!scaling->resets_rounding) {
        scale_as_rounded(scaling);
        return;
    }
    femode_t programs = tt_rounding_reset();
    scale_as_rounded(scaling);
    tt_rounding_restore(programs);
}
