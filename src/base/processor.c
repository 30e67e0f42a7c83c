#include "base/processor.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    ZEN_3_AND_4_FAMILY = 0x19,
    ZEN_5_FAMILY = 0x1a,
    SKYLAKE_FAMILY = 6,
    SKYLAKE_XEON_MODEL = 0x55,
    NOT_ASKED = -1,
};

static bool is_zen_3_model(unsigned model)
{
    return model < 0x10 || (model >= 0x20 && model < 0x60);
}

static enum tt_processor identify(void)
{
    unsigned version = 0;
    unsigned unused = 0;
    __get_cpuid(1, &version, &unused, &unused, &unused);
    unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    unsigned model = (version >> 4 & 0xf) | (version >> 12 & 0xf0);
    if (__builtin_cpu_is("amd") && family >= ZEN_5_FAMILY)
        return TT_ZEN_5;
    if (__builtin_cpu_is("amd") && family == ZEN_3_AND_4_FAMILY && is_zen_3_model(model))
        return TT_ZEN_3;
    if (__builtin_cpu_is("intel") && family == SKYLAKE_FAMILY && model == SKYLAKE_XEON_MODEL)
        return TT_SKYLAKE_XEON;
    return TT_OTHER_PROCESSOR;
}

enum tt_processor tt_processor(void)
{
    /* It is kept, since asking takes a virtual machine microseconds. */
    static atomic_int known = NOT_ASKED;
    if (known == NOT_ASKED)
        known = (int)identify();
    return (enum tt_processor)known;
}

#else

enum tt_processor tt_processor(void)
{
    return TT_OTHER_PROCESSOR;
}

#endif
