#include "topo/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Leaves `text` empty if the file cannot be read. */
static void read_file(const char *path, char *text, size_t room)
{
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, room - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
}

static int whole_cores(long quota, long period)
{
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX)
        return INT_MAX;
    return tt_max_int(1, (int)(quota / period));
}

/* Keeps the tighter of the host's quota and that of the cgroup in `folder`. Inside containers all
 * cgroups go by the same path, so only the folder's inode tells them apart. */
static void apply_quota(struct tt_host *host, const char *folder, int cores)
{
    struct stat group = {0};
    if (cores >= host->quota)
        return;
    stat(folder, &group);
    host->quota = cores;
    host->cgroup = tt_hash(host->kernel, &group.st_ino, sizeof group.st_ino);
}

static void read_cgroup_v1(struct tt_host *host)
{
    char quota[32];
    char period[32];
    read_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota, sizeof quota);
    read_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period, sizeof period);
    apply_quota(host, "/sys/fs/cgroup/cpu",
                whole_cores(strtol(quota, NULL, 10), strtol(period, NULL, 10)));
}

/* This looks at each group from the process's own up to the root. */
static void read_cgroup_v2(struct tt_host *host)
{
    char groups[PATH_MAX];
    read_file("/proc/self/cgroup", groups, sizeof groups);
    char *entry = strstr(groups, "0::/");
    if (!entry)
        return;
    char *group = entry + strlen("0::");
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[PATH_MAX + 32];
        char limit[64];
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        read_file(path, limit, sizeof limit);
        char *period = NULL;
        long quota = strtol(limit, &period, 10);
        *strrchr(path, '/') = '\0';
        apply_quota(host, path, whole_cores(quota, strtol(period, NULL, 10)));
    }
}

/* sysconf adds up all of an AMD socket's L3s, of which a core reaches one. */
size_t tt_host_cache_bytes(void)
{
    size_t largest = 0;
    for (int index = 2; index <= 3; index++) {
        char path[80];
        char kibibytes[32];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cache/index%d/size",
                 tt_max_int(sched_getcpu(), 0), index);
        read_file(path, kibibytes, sizeof kibibytes);
        largest = tt_max(largest, strtoul(kibibytes, NULL, 10) * TT_KIB);
    }
    return largest > 0 ? largest : 32 * TT_MIB;
}

void tt_host_describe(struct tt_host *host)
{
    memset(host, 0, sizeof *host);
    gethostname(host->name, sizeof host->name - 1);

    char boot[64];
    read_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    const char *kernel = *boot ? boot : host->name;
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    host->kernel = tt_hash(TT_HASH_SEED, kernel, strlen(kernel));
    host->loopback = tt_hash(host->kernel, &network.st_ino, sizeof network.st_ino);
    uint64_t name = tt_hash(TT_HASH_SEED, host->name, strlen(host->name));
    host->node = host->loopback << TT_NAME_BITS | name % (1U << TT_NAME_BITS);

    /* Loading hwloc's topology for this alone would add milliseconds to every start. */
    cpu_set_t allowed[8] = {0};
    bool known = sched_getaffinity(0, sizeof allowed, allowed) == 0;
    host->affinity = tt_hash(host->kernel, allowed, sizeof allowed);
    host->cores = known ? CPU_COUNT_S(sizeof allowed, allowed) : INT_MAX;
    for (size_t cpu = 0, seen = 0; known && seen < (size_t)host->cores; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof allowed, allowed))
            continue;
        host->first_cpu = seen++ == 0 ? (uint16_t)cpu : host->first_cpu;
        host->last_cpu = (uint16_t)cpu;
    }
    host->quota = INT_MAX;
    read_cgroup_v1(host);
    read_cgroup_v2(host);
}

bool tt_host_is_oversubscribed(const struct tt_host *hosts, int size, int rank)
{
    const struct tt_host *mine = &hosts[rank];
    int under_my_quota = 0;
    int on_my_cores = 0;
    for (int i = 0; i < size; i++) {
        under_my_quota += hosts[i].cgroup == mine->cgroup;
        on_my_cores += hosts[i].affinity == mine->affinity;
    }
    return on_my_cores > mine->cores || under_my_quota > mine->quota;
}

int tt_host_count_cores(const struct tt_host *hosts, int size, int rank)
{
    int first = INT_MAX;
    int last = 0;
    for (int i = 0; i < size; i++) {
        if (hosts[i].node != hosts[rank].node)
            continue;
        if (hosts[i].cores == INT_MAX)
            return INT_MAX;
        first = tt_min_int(first, hosts[i].first_cpu);
        last = tt_max_int(last, hosts[i].last_cpu);
    }
    return last - first + 1;
}
