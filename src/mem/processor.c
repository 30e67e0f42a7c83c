#include "mem/processor.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum row {
    USUAL,
    ZEN_5,         /* and later */
    SKYLAKE_XEON,  /* with Cascade Lake and Cooper Lake, which have the same model number */
    ICE_LAKE_XEON, /* and later, whose cores lie on the same kind of mesh */
};

const struct tt_processor tt_processors[TT_PROCESSORS] = {
    [USUAL] = {.copy_cache_factor = 1},
    [ZEN_5] = {.reaches_far_by_movsb = true,
               .streams_hinder_far_reads = true,
               .swaps_past_cache = true,
               .copy_cache_factor = 2},
    [SKYLAKE_XEON] = {.never_streams = true,
                      .prefetches_for_write = true,
                      .rewrites_hot_lines = true,
                      .copy_cache_factor = 1},
    [ICE_LAKE_XEON] = {.rewrites_hot_lines = true, .hides_distance = true, .copy_cache_factor = 1},
};

static enum row identify(void)
{
#ifdef __x86_64__
    unsigned version = 0;
    unsigned unused = 0;
    __get_cpuid(1, &version, &unused, &unused, &unused);
    unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    if (__builtin_cpu_is("amd") && family >= 0x1a)
        return ZEN_5;
    unsigned model = (version >> 4 & 0xf) | (version >> 12 & 0xf0);
    if (__builtin_cpu_is("intel") && family == 6 && model == 0x55 && __builtin_cpu_supports("avx2"))
        return SKYLAKE_XEON;
    if (__builtin_cpu_is("intel") && __builtin_cpu_supports("avx512vnni"))
        return ICE_LAKE_XEON;
#endif
    return USUAL;
}

const struct tt_processor *tt_this_processor(void)
{
    /* The answer is kept, since asking takes microseconds in a virtual machine. */
    static const struct tt_processor *_Atomic known;
    if (!known)
        known = &tt_processors[identify()];
    return known;
}
