#include "base/fork.h"

#include <pthread.h>
#include <sys/mman.h>

unsigned tt_fork_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tt_link mappings = {&mappings, &mappings};

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A kernel that overcommits no memory may refuse the private copy. The child can then only read. */
static void make_private(const struct tt_copy_on_fork *mapping)
{
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    off_t offset = (off_t)mapping->offset;
    if (mmap(mapping->start, mapping->bytes, PROT_READ, flags, mapping->fd, offset) == MAP_FAILED) {
        munmap(mapping->start, mapping->bytes);
        return;
    }
    madvise(mapping->start, mapping->bytes, MADV_DONTDUMP);
    mprotect(mapping->start, mapping->bytes, PROT_READ | PROT_WRITE);
}

static void become_child(void)
{
    tt_fork_generation++;
    while (!tt_list_is_empty(&mappings))
        make_private(TT_CONTAINER(tt_list_pop(&mappings), struct tt_copy_on_fork, link));
    drop_lock();
}

static void install_handlers(void)
{
    pthread_atfork(take_lock, drop_lock, become_child);
}

void tt_forks_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
}

void tt_copy_on_fork_register(struct tt_copy_on_fork *mapping, void *start, size_t bytes, int fd,
                              uint64_t offset)
{
    *mapping = (struct tt_copy_on_fork){.start = start, bytes, fd, offset};
    take_lock();
    tt_list_append(&mappings, &mapping->link);
    drop_lock();
}

void tt_copy_on_fork_deregister(struct tt_copy_on_fork *mapping)
{
    if (!mapping->start)
        return;
    take_lock();
    tt_list_remove(&mapping->link);
    drop_lock();
    mapping->start = NULL;
}
