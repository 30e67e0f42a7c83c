/* Assertions for test programs that run as several processes or threads. */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Tables of cases leave trailing fields at zero. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: expected %s: ", __FILE__, __LINE__, #condition);               \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + (bytes == 0));
    EXPECT(memory, "no memory for %zu bytes", bytes);
    return memory;
}

#endif
