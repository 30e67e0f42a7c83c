/* The library's node code is compiled with -fsanitize=thread, and this file stands in for that
 * sanitizer's run time. So it hears of every load and store. */
#include "observer.h"

#include <stdbool.h>

#include "../support/expect.h"

enum {
    LINE = 64,
    RANGES = 2,
};

struct line {
    uint64_t holders[MOST_RANKS / 64]; /* of its present version, as bits */
    int writer;                        /* one more than that rank, or 0 */
};

struct observer observer = {.rank = -1};

static struct range {
    uintptr_t start;
    size_t bytes;
    struct line *lines;
} ranges[RANGES];

void observe(const char *bulk, size_t bulk_bytes, const char *room, size_t room_bytes)
{
    const struct range wanted[RANGES] = {{(uintptr_t)bulk, bulk_bytes, NULL},
                                         {(uintptr_t)room, room_bytes, NULL}};
    for (int i = 0; i < RANGES; i++) {
        free(ranges[i].lines);
        ranges[i] = wanted[i];
        ranges[i].lines = allocate(wanted[i].bytes / LINE * sizeof(struct line));
    }
}

static void touch_line(struct line *line, bool writes)
{
    int rank = observer.rank;
    uint64_t bit = UINT64_C(1) << rank % 64;
    if (line->writer > 0 && !(line->holders[rank / 64] & bit)) {
        int socket = observer.sockets[rank];
        observer.moved_to[rank]++;
        observer.moved_to_socket[socket] += observer.sockets[line->writer - 1] != socket;
    }
    if (writes)
        *line = (struct line){.writer = rank + 1};
    line->holders[rank / 64] |= bit;
}

static void touch(const volatile void *address, size_t bytes, bool writes)
{
    for (int i = 0; i < RANGES && observer.rank >= 0 && bytes > 0; i++) {
        size_t offset = (uintptr_t)address - ranges[i].start;
        if (offset >= ranges[i].bytes)
            continue;
        for (size_t line = offset / LINE; line <= (offset + bytes - 1) / LINE; line++)
            touch_line(&ranges[i].lines[line], writes);
    }
}

/* The linker sends the library's calls of memcpy here. */
void *__real_memcpy(void *to, const void *from, size_t bytes);
void *__wrap_memcpy(void *to, const void *from, size_t bytes)
{
    touch(from, bytes, false);
    touch(to, bytes, true);
    return __real_memcpy(to, from, bytes);
}

void __tsan_init(void)
{
}

void __tsan_read_range(void *address, size_t bytes)
{
    touch(address, bytes, false);
}

void __tsan_write_range(void *address, size_t bytes)
{
    touch(address, bytes, true);
}

/* Each hook only looks on, and there is one thread, so an atomic operation is a plain one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define PLAIN_ACCESSES(bytes)                                                                      \
    void __tsan_read##bytes(void *address)                                                         \
    {                                                                                              \
        touch(address, bytes, false);                                                              \
    }                                                                                              \
    void __tsan_write##bytes(void *address)                                                        \
    {                                                                                              \
        touch(address, bytes, true);                                                               \
    }

#define ATOMIC_ACCESSES(bits, Word)                                                                \
    Word __tsan_atomic##bits##_load(const Word *word)                                              \
    {                                                                                              \
        touch(word, sizeof *word, false);                                                          \
        return *word;                                                                              \
    }                                                                                              \
    Word __tsan_atomic##bits##_exchange(Word *word, Word value)                                    \
    {                                                                                              \
        Word before = *word;                                                                       \
        touch(word, sizeof *word, true);                                                           \
        *word = value;                                                                             \
        return before;                                                                             \
    }                                                                                              \
    void __tsan_atomic##bits##_store(Word *word, Word value)                                       \
    {                                                                                              \
        __tsan_atomic##bits##_exchange(word, value);                                               \
    }                                                                                              \
    Word __tsan_atomic##bits##_fetch_add(Word *word, Word addend)                                  \
    {                                                                                              \
        return __tsan_atomic##bits##_exchange(word, (Word)(*word + addend));                       \
    }                                                                                              \
    bool __tsan_atomic##bits##_compare_exchange_weak(Word *word, Word *expected, Word value)       \
    {                                                                                              \
        bool is_as_expected = *word == *expected;                                                  \
        *expected = __tsan_atomic##bits##_exchange(word, is_as_expected ? value : *word);          \
        return is_as_expected;                                                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

PLAIN_ACCESSES(1)
PLAIN_ACCESSES(2)
PLAIN_ACCESSES(4)
PLAIN_ACCESSES(8)
PLAIN_ACCESSES(16)
ATOMIC_ACCESSES(8, uint8_t)
ATOMIC_ACCESSES(32, uint32_t)
ATOMIC_ACCESSES(64, uint64_t)
