/* The first byte picks a setting, and the rest is its value. */
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "plan/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static char entry[2 * TT_SETTING_MAX];
    static struct tt_settings settings;
    if (bytes == 0 || bytes > TT_SETTING_MAX + 100)
        return 0;
    const char *name = tt_setting_table[data[0] % tt_setting_count].name;
    char *value = stpcpy(stpcpy(entry, name), "=");
    memcpy(value, data + 1, bytes - 1);
    value[bytes - 1] = '\0';
    putenv(entry);
    if (tt_settings_load(&settings) == TUTTI_OK)
        tt_plan_check_forced(&settings.forced);
    else if (!strstr(tutti_last_error(), name))
        abort();
    value[tt_min(bytes - 1, 40)] = '\0';
    tt_settings_nearest(value);
    unsetenv(name);
    return 0;
}
