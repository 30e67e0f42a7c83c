#include "sabotage.h"

#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "../model/counters.h"

static struct sabotage *_Atomic current;
static atomic_long blocks;

/* Polling and filling a queue make one call hundreds of times, so only the first few count. */
static bool is_yet_another(const char *call)
{
    static const char *const repeated[] = {"epoll_wait", "start_poll", "post_recv", "post_srq_recv",
                                           "_ibv_query_gid_ex"};
    static atomic_int counts[LENGTH(repeated)];
    for (size_t i = 0; i < LENGTH(repeated); i++)
        if (strcmp(call, repeated[i]) == 0)
            return ++counts[i] > 4 && counts[i] != 70 && counts[i] != 260;
    return false;
}

static bool must_fail(const char *call)
{
    struct sabotage *sabotage = current;
    if (!sabotage || is_yet_another(call) || sabotage->countdown-- != 0)
        return false;
    snprintf(sabotage->failed, sizeof sabotage->failed, "%s", call);
    errno = ENOMEM;
    return true;
}

void sabotage_begin(struct sabotage *sabotage)
{
    __typeof__(verbs_model_set_saboteur) *set =
        dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "verbs_model_set_saboteur");
    EXPECT(set, "no verbs model");
    set(must_fail);
    current = sabotage;
}

long blocks_held(void)
{
    return blocks;
}

static void *count_block(void *block)
{
    blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP_AND(type, name, failure, after, parameters, arguments)                                \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return must_fail(#name) ? failure : after(__real_##name arguments);                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define ALLOCATOR(name, ...) WRAP_AND(void *, name, NULL, count_block, __VA_ARGS__)
#define SYSTEM_CALL(type, name, ...) WRAP_AND(type, name, -1, , __VA_ARGS__)

/* clang-format off */
ALLOCATOR(malloc, (size_t a), (a))
ALLOCATOR(calloc, (size_t a, size_t b), (a, b))
ALLOCATOR(aligned_alloc, (size_t a, size_t b), (a, b))
ALLOCATOR(strdup, (const char *a), (a))
WRAP_AND(void *, mmap, MAP_FAILED, , (void *a, size_t b, int c, int d, int e, off_t f),
         (a, b, c, d, e, f))
WRAP_AND(FILE *, fopen, NULL, , (const char *a, const char *b), (a, b))
WRAP_AND(int, pthread_create, EAGAIN, , (pthread_t *a, void *b, void *(*c)(void *), void *d),
         (a, b, c, d))
SYSTEM_CALL(int, socket, (int a, int b, int c), (a, b, c))
SYSTEM_CALL(int, bind, (int a, void *b, socklen_t c), (a, b, c))
SYSTEM_CALL(int, connect, (int a, void *b, socklen_t c), (a, b, c))
SYSTEM_CALL(int, listen, (int a, int b), (a, b))
SYSTEM_CALL(int, getsockname, (int a, void *b, void *c), (a, b, c))
SYSTEM_CALL(int, setsockopt, (int a, int b, int c, void *d, socklen_t e), (a, b, c, d, e))
SYSTEM_CALL(int, getsockopt, (int a, int b, int c, void *d, void *e), (a, b, c, d, e))
SYSTEM_CALL(int, accept4, (int a, void *b, void *c, int d), (a, b, c, d))
SYSTEM_CALL(ssize_t, send, (int a, void *b, size_t c, int d), (a, b, c, d))
SYSTEM_CALL(ssize_t, recv, (int a, void *b, size_t c, int d), (a, b, c, d))
SYSTEM_CALL(ssize_t, sendmsg, (int a, void *b, int c), (a, b, c))
SYSTEM_CALL(ssize_t, recvmsg, (int a, void *b, int c), (a, b, c))
SYSTEM_CALL(int, epoll_create1, (int a), (a))
SYSTEM_CALL(int, epoll_ctl, (int a, int b, int c, void *d), (a, b, c, d))
SYSTEM_CALL(int, epoll_wait, (int a, void *b, int c, int d), (a, b, c, d))
SYSTEM_CALL(int, memfd_create, (const char *a, unsigned b), (a, b))
SYSTEM_CALL(int, fallocate, (int a, int b, off_t c, off_t d), (a, b, c, d))
SYSTEM_CALL(int, madvise, (void *a, size_t b, int c), (a, b, c))
SYSTEM_CALL(int, fcntl, (int a, int b, void *c), (a, b, c))
SYSTEM_CALL(ssize_t, getrandom, (void *a, size_t b, unsigned c), (a, b, c))
SYSTEM_CALL(int, getifaddrs, (void *a), (a))
SYSTEM_CALL(int, gethostname, (char *a, size_t b), (a, b))
SYSTEM_CALL(int, sched_getaffinity, (pid_t a, size_t b, void *c), (a, b, c))
/* clang-format on */

/* It allocates inside the C library, and its caller frees. */
ssize_t __real___getdelim(char **line, size_t *room, int delimiter, FILE *file);
ssize_t __wrap___getdelim(char **line, size_t *room, int delimiter, FILE *file);
ssize_t __wrap___getdelim(char **line, size_t *room, int delimiter, FILE *file)
{
    blocks -= *line != NULL;
    ssize_t length = must_fail("getline") ? -1 : __real___getdelim(line, room, delimiter, file);
    count_block(*line);
    return length;
}

ssize_t __wrap_getline(char **line, size_t *room, FILE *file);
ssize_t __wrap_getline(char **line, size_t *room, FILE *file)
{
    return __wrap___getdelim(line, room, '\n', file);
}

void __real_free(void *block);
void __wrap_free(void *block);
void __wrap_free(void *block)
{
    blocks -= block != NULL;
    __real_free(block);
}

void *__real_realloc(void *block, size_t bytes);
void *__wrap_realloc(void *block, size_t bytes);
void *__wrap_realloc(void *block, size_t bytes)
{
    void *moved = must_fail("realloc") ? NULL : __real_realloc(block, bytes);
    return block ? moved : count_block(moved);
}
