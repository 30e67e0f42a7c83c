/* The floating-point environment is the program's, and may differ from rank to rank: the rounding
 * mode, flush-to-zero, and traps. Arithmetic on which ranks must agree goes between these two. */
#ifndef TT_BASE_ROUNDING_H
#define TT_BASE_ROUNDING_H

#include <fenv.h>

/* Sets IEEE 754's defaults, and returns what the thread had. */
static inline femode_t tt_rounding_reset(void)
{
    femode_t programs;
    fegetmode(&programs);
    fesetmode(FE_DFL_MODE);
    return programs;
}

static inline void tt_rounding_restore(femode_t programs)
{
    fesetmode(&programs);
}

#endif
