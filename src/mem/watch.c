/* The kernel holds up whoever unmaps watched memory until the event has been read. So the thread
 * that reads them takes no lock and allocates nothing, and it lasts as long as the process. */
#include "mem/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

enum {
    LOG_LENGTH = 256
};

static struct {
    int fd;
    pid_t owner;
    struct uffdio_range probe; /* a page of its own, to ask the kernel about */
    atomic_bool is_reading;
    _Atomic uint64_t logged;
    _Atomic uintptr_t starts[LOG_LENGTH];
    _Atomic uintptr_t ends[LOG_LENGTH];
} monitor = {.fd = -1};

static void *read_events(void *unused)
{
    for (;;) {
        struct uffd_msg event;
        poll(&(struct pollfd){monitor.fd, POLLIN, 0}, 1, -1);
        monitor.is_reading = true;
        ssize_t got = read(monitor.fd, &event, sizeof event);
        if (got == sizeof event) {
            bool has_moved = event.event == UFFD_EVENT_REMAP;
            size_t at = monitor.logged % LOG_LENGTH;
            monitor.starts[at] = has_moved ? event.arg.remap.from : event.arg.remove.start;
            monitor.ends[at] =
                has_moved ? event.arg.remap.from + event.arg.remap.len : event.arg.remove.end;
            monitor.logged++;
        }
        monitor.is_reading = false;
        if (got < 0 && errno != EAGAIN && errno != EINTR)
            return unused;
    }
}

/* In write-protect mode with nothing protected, no page fault ever comes here. */
static bool add_range(struct uffdio_range range)
{
    return ioctl(monitor.fd, UFFDIO_REGISTER,
                 &(struct uffdio_register){range, UFFDIO_REGISTER_MODE_WP, 0}) == 0;
}

/* Fails with EAGAIN from the moment that a mapping changes until its event has been read. */
static int probe(void)
{
    return ioctl(monitor.fd, UFFDIO_WRITEPROTECT,
                 &(struct uffdio_writeprotect){monitor.probe, UFFDIO_WRITEPROTECT_MODE_DONTWAKE}) ==
                   0
               ? 0
               : errno;
}

static void start_monitor(void)
{
    struct uffdio_api wanted = {
        UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP,
        0};
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *own = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    monitor.probe = (struct uffdio_range){(uintptr_t)own, page};
    monitor.owner = getpid();
    monitor.fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (own != MAP_FAILED && monitor.fd >= 0 && ioctl(monitor.fd, UFFDIO_API, &wanted) == 0 &&
        add_range(monitor.probe) && probe() == 0 &&
        tt_thread_start(&thread, read_events, NULL, "tutti-watch") == 0) {
        pthread_detach(thread);
        return;
    }
    if (monitor.fd >= 0)
        close(monitor.fd);
    monitor.fd = -1;
    if (own != MAP_FAILED)
        munmap(own, page);
}

bool tt_watcher_open(struct tt_watcher *watcher)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_monitor);
    *watcher = (struct tt_watcher){.seen = monitor.logged};
    return monitor.fd >= 0 && monitor.owner == getpid();
}

/* A line of /proc/self/maps is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static bool is_private_and_anonymous(char *rest)
{
    char *fields[4];
    char *cursor = NULL;
    for (size_t i = 0; i < TT_LENGTH(fields); i++)
        fields[i] = strtok_r(i == 0 ? rest : NULL, " \n", &cursor);
    return fields[3] && strchr(fields[0], 'p') && strcmp(fields[3], "0") == 0;
}

/* Widens the range to whole mappings: watching part of one would split it, and mremap would fail.
 */
static bool find_mappings(struct tt_range *range)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    struct tt_range found = {0, range->start};
    char *line = NULL;
    size_t room = 0;
    while (maps && found.end < range->end && getline(&line, &room, maps) > 0) {
        char *rest = NULL;
        uintptr_t start = strtoul(line, &rest, 16);
        uintptr_t end = strtoul(rest + 1, &rest, 16);
        if (end <= found.end)
            continue;
        if (start > found.end || !is_private_and_anonymous(rest))
            break;
        found = (struct tt_range){found.start ? found.start : start, end};
    }
    free(line);
    if (maps)
        fclose(maps);
    bool is_covered = found.end >= range->end;
    *range = found;
    return is_covered;
}

bool tt_watch(struct tt_watcher *watcher, struct tt_range range, struct tt_range *watched)
{
    for (size_t i = 0; i < TT_LENGTH(watcher->watched); i++) {
        *watched = watcher->watched[i];
        if (tt_range_contains(*watched, range))
            return true;
    }
    struct tt_range whole = range;
    if (watcher->is_broken || !find_mappings(&whole) ||
        !add_range((struct uffdio_range){whole.start, whole.end - whole.start}))
        return false;
    /* The caller's own range cannot have changed meanwhile, and a hole elsewhere would show here.
     */
    struct tt_range again = range;
    bool is_unchanged = find_mappings(&again) && tt_range_contains(again, whole);
    if (is_unchanged)
        watcher->watched[watcher->next++ % TT_LENGTH(watcher->watched)] = whole;
    *watched = is_unchanged ? whole : range;
    return true;
}

bool tt_watcher_next(struct tt_watcher *watcher, struct tt_range *changed)
{
    if (watcher->is_broken)
        return false;
    /* Another thread's munmap may have freed an address, for reuse, before its event is logged. */
    if (watcher->seen == monitor.logged) {
        int cause = 0;
        while ((cause = probe()) == EAGAIN || monitor.is_reading)
            sched_yield();
        if (cause == 0 && watcher->seen == monitor.logged)
            return false;
        watcher->is_broken = cause != 0;
    }
    size_t at = watcher->seen % LOG_LENGTH;
    *changed = (struct tt_range){monitor.starts[at], monitor.ends[at]};
    uint64_t logged = monitor.logged;
    if (logged == watcher->seen || logged - watcher->seen++ >= LOG_LENGTH) {
        *changed = (struct tt_range){0, UINTPTR_MAX};
        watcher->seen = logged;
    }
    for (size_t i = 0; i < TT_LENGTH(watcher->watched); i++)
        if (tt_ranges_overlap(watcher->watched[i], *changed))
            watcher->watched[i] = (struct tt_range){0, 0};
    return true;
}
