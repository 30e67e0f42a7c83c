/* What a process holds, by the kernel's account. */
#ifndef TESTS_HOLDINGS_H
#define TESTS_HOLDINGS_H

#include <dirent.h>
#include <string.h>

#include "expect.h"

static inline int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    EXPECT(folder, "no /proc");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    EXPECT(maps, "no /proc");
    for (char line[4096]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:tutti") != NULL;
    fclose(maps);
    return count;
}

#endif
