/* The pages behind a buffer change between calls, and a registration must not outlive them.
 * TUTTI_CHUNK=1M keeps the buffer in one piece, so that it is registered. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "job.h"

#define BYTES ((size_t)192 << 10)

static char *map_at(char *address)
{
    char *mapped = mmap(address, BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    EXPECT(mapped != MAP_FAILED, "mmap");
    return mapped;
}

static void broadcast_anew(char *buffer, tutti_comm *world)
{
    static int round;
    for (int root = 0; root < 2; root++) {
        char value = (char)(++round % 100 + 1);
        memset(buffer, tutti_rank(world) == root ? value : 0, BYTES);
        EXPECT_OK(tutti_bcast(buffer, BYTES, TUTTI_U8, root, world));
        for (size_t i = 0; i < BYTES; i++)
            EXPECT(buffer[i] == value, "byte %zu is %d in round %d", i, buffer[i], round);
    }
}

static void fork_and_write(char *buffer, tutti_comm *world)
{
    int ends[2];
    EXPECT(pipe(ends) == 0, "pipe");
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        char before = buffer[0];
        _exit(read(ends[0], &(char){0}, 1) == 0 && buffer[0] == before ? 0 : 1);
    }
    broadcast_anew(buffer, world);
    close(ends[0]);
    close(ends[1]);
    int status = 1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0, "the child's copy changed");
}

static atomic_bool is_over;

static void *churn(void *unused)
{
    while (!is_over) {
        munmap(map_at(NULL), BYTES);
        free(allocate(BYTES));
        usleep(100);
    }
    return unused;
}

void remapped_buffers(tutti_comm *world)
{
    pthread_t thread;
    is_over = false;
    EXPECT(pthread_create(&thread, NULL, churn, NULL) == 0, "no thread");
    char *buffer = map_at(NULL);
    broadcast_anew(buffer, world);
    broadcast_anew(buffer, world);
    broadcast_anew(map_at(buffer), world);
    /* Past libc, where no hook could see it. */
    syscall(SYS_madvise, buffer + 4096, 4096, MADV_DONTNEED);
    broadcast_anew(buffer, world);
    mremap(map_at(NULL), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, buffer);
    broadcast_anew(buffer, world);
    fork_and_write(buffer, world);
    EXPECT(system("true") == 0, "system"); // NOLINT(cert-env33-c): this call is under test
    broadcast_anew(buffer, world);
    munmap(buffer, BYTES);
    for (int i = 0; i < 3; i++) {
        buffer = map_at(NULL);
        broadcast_anew(buffer, world);
        munmap(buffer, BYTES);
    }
    is_over = true;
    pthread_join(thread, NULL);
}
