#include "meter.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "../support/expect.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-*): these are libc's names */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *memory);

static struct reading totals;
static uintptr_t library_start;
static uintptr_t library_end;
static struct block {
    void *memory;
    size_t bytes;
} blocks[2048];
static _Thread_local bool is_main;
static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;

#define IS_LIBRARY()                                                                               \
    ((uintptr_t)__builtin_return_address(0) - library_start < library_end - library_start)

static int find_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (int i = 0; strstr(object->dlpi_name, "/libtutti.so") && i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_LOAD && (object->dlpi_phdr[i].p_flags & PF_X)) {
            library_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            library_end = library_start + object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    is_main = true;
    dl_iterate_phdr(find_library, NULL);
    EXPECT(library_end, "libtutti is not loaded");
}

static struct block *find(const void *memory)
{
    for (struct block *block = blocks; block < blocks + LENGTH(blocks); block++)
        if (block->memory == memory)
            return block;
    return NULL;
}

static void *note(void *memory, size_t bytes, bool is_library)
{
    if (is_library && is_main) {
        struct block *room = find(NULL);
        EXPECT(room, "too many blocks");
        *room = (struct block){memory, bytes};
        totals.allocations++;
        totals.held_bytes += (int64_t)bytes;
    }
    return memory;
}

static void forget(const void *memory)
{
    struct block *block = memory && is_main ? find(memory) : NULL;
    if (block) {
        totals.held_bytes -= (int64_t)block->bytes;
        block->memory = NULL;
    }
}

#pragma GCC visibility push(default)

void *malloc(size_t bytes)
{
    return note(__libc_malloc(bytes), bytes, IS_LIBRARY());
}

void *calloc(size_t count, size_t bytes)
{
    return note(__libc_calloc(count, bytes), count * bytes, IS_LIBRARY());
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return note(__libc_memalign(alignment, bytes), bytes, IS_LIBRARY());
}

void *realloc(void *memory, size_t bytes)
{
    forget(memory);
    return note(__libc_realloc(memory, bytes), bytes, IS_LIBRARY());
}

void free(void *memory)
{
    forget(memory);
    __libc_free(memory);
}

static void *copy(void *to, const void *from, size_t bytes, bool is_library)
{
    /* Through a pointer, or the compiler would make a memmove of it. */
    static void (*volatile move)(const void *, void *, size_t) = bcopy;
    if (is_main && is_library && bytes > LONGEST_HEADER)
        totals.copied_bytes += (int64_t)bytes;
    move(from, to, bytes);
    return to;
}

void *memcpy(void *restrict to, const void *restrict from, size_t bytes)
{
    return copy(to, from, bytes, IS_LIBRARY());
}

void *memmove(void *to, const void *from, size_t bytes)
{
    return copy(to, from, bytes, IS_LIBRARY());
}

#pragma GCC visibility pop
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-*) */

/* The call was not made, so it is made again: it may be the one that wakes another thread. */
static void count_system_call(int signal, siginfo_t *call, void *context)
{
    (void)signal;
    mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    registers->gregs[REG_RIP] -= 2;
    registers->gregs[REG_RAX] = call->si_syscall;
#else
    (void)call;
    registers->pc -= 4;
#endif
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    totals.system_calls++;
}

static void *from_model(const char *name)
{
    void *function = dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    EXPECT(function, "the verbs model is not loaded");
    return function;
}

bool meter_count_system_calls(void)
{
    ((__typeof__(verbs_model_set_selector) *)from_model("verbs_model_set_selector"))(&selector);
    sigaction(SIGSYS,
              &(struct sigaction){.sa_sigaction = count_system_call, .sa_flags = SA_SIGINFO}, NULL);
    if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) != 0)
        return false;
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    return true;
}

struct reading meter_read(void)
{
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    totals.model = ((__typeof__(verbs_model_counters) *)from_model("verbs_model_counters"))();
    return totals;
}
