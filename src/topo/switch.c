#include "topo/switch.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "topo/host.h"

uint64_t tt_switch_named(const char *name, size_t length)
{
    return tt_hash(TT_HASH_SEED, name, length) | 1;
}

/* People mostly know their nodes by the short name. */
static bool is_this_host(const char *pattern)
{
    char host[TT_HOST_NAME_MAX] = "";
    gethostname(host, sizeof host - 1);
    bool matches = fnmatch(pattern, host, FNM_CASEFOLD) == 0;
    host[strcspn(host, ".")] = '\0';
    return matches || fnmatch(pattern, host, FNM_CASEFOLD) == 0;
}

static uint64_t ask_setting(const char *setting)
{
    char copy[TT_SETTING_MAX];
    char *list = copy;
    snprintf(copy, sizeof copy, "%s", setting);
    for (char *item = NULL; *setting && (item = tt_next_item(&list, ","));) {
        const char *first = tt_next_item(&item, "=");
        const char *name = item ? tt_next_item(&item, "=") : first;
        if (name == first || is_this_host(first))
            return tt_switch_named(name, strlen(name));
    }
    return 0;
}

/* The address is such as "spine.leaf3.node17". A node's name may have dots of its own, so the
 * pattern, here "switch.switch.node", must say how many of the parts are switches or blocks. */
static uint64_t ask_slurm(void)
{
    const char *address = getenv("SLURM_TOPOLOGY_ADDR");
    const char *pattern = getenv("SLURM_TOPOLOGY_ADDR_PATTERN");
    if (!address || !pattern)
        return 0;
    const char *node = address;
    for (pattern = strchr(pattern, '.'); pattern && node; pattern = strchr(pattern + 1, '.'))
        node = *node ? strchr(node + 1, '.') : NULL;
    return node && node > address ? tt_switch_named(address, (size_t)(node - address)) : 0;
}

uint64_t tt_switch_of_host(const char *setting)
{
    uint64_t named = ask_setting(setting);
    return named ? named : ask_slurm();
}
