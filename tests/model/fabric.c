/* The shared file, and its lock. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "model.h"

#define FILE_BYTES ((size_t)4 << 30) /* sparse */

struct model model;
static _Thread_local volatile char *selector;
static _Thread_local char selector_before;
static _Thread_local int depth;

static void open_fabric(void)
{
    const char *path = getenv("VERBS_MODEL_FABRIC");
    EXPECT(path, "VERBS_MODEL_FABRIC must name a file for the cluster's processes to share");
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    EXPECT(fd >= 0 && flock(fd, LOCK_EX) == 0 && ftruncate(fd, (off_t)FILE_BYTES) == 0, "%s: %m",
           path);
    model.fabric = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    EXPECT(model.fabric != MAP_FAILED, "%s: %m", path);
    if (model.fabric->used == 0) {
        pthread_mutexattr_t shared;
        pthread_mutexattr_init(&shared);
        pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&model.fabric->lock, &shared);
        model.fabric->used = sizeof *model.fabric;
    }
    flock(fd, LOCK_UN);
    close(fd);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    model.random = (uint64_t)getpid();
    model_enter();
    configure_devices();
    model_leave();
}

void model_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_fabric);
}

void model_enter(void)
{
    if (depth++ > 0)
        return;
    if (selector) {
        selector_before = *selector;
        *selector = 0;
    }
    if (pthread_mutex_lock(&model.fabric->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&model.fabric->lock);
}

void model_leave(void)
{
    if (--depth > 0)
        return;
    pthread_mutex_unlock(&model.fabric->lock);
    if (selector)
        *selector = selector_before;
}

size_t fabric_allocate(size_t bytes)
{
    size_t offset = (model.fabric->used + 63) / 64 * 64;
    model.fabric->used = offset + bytes;
    EXPECT(model.fabric->used <= FILE_BYTES, "the fabric's file is full");
    return offset;
}

int refuse(int cause, const char *why)
{
    if (getenv("VERBS_MODEL_EXPLAIN"))
        fprintf(stderr, "verbs model: %s\n", why);
    errno = cause;
    return cause;
}

bool pin(size_t bytes)
{
    const char *wanted = getenv("VERBS_MODEL_MEMLOCK");
    bool fits = !wanted || model.pinned + bytes <= strtoul(wanted, NULL, 10) * 1024;
    if (fits)
        model.pinned += bytes;
    else
        refuse(ENOMEM, "too much locked memory");
    return fits;
}

EXPORT struct model_counters verbs_model_counters(void)
{
    model_enter();
    struct model_counters counters = model.counters;
    model_leave();
    return counters;
}

EXPORT void verbs_model_set_selector(volatile char *byte)
{
    selector = byte;
}

EXPORT void verbs_model_set_saboteur(bool (*must_fail)(const char *call))
{
    model.must_fail = must_fail;
}

bool is_sabotaged(const char *call)
{
    return depth == 0 && model.must_fail && model.must_fail(call) && (errno = EIO);
}
