/* Assertions for test programs that run as several processes or threads. */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Tables of cases leave trailing fields at zero. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* In one write, so that the lines of ranks that fail together stay whole. */
__attribute__((format(printf, 4, 5), noreturn)) static inline void
fail_expectation(const char *file, int line, const char *condition, const char *format, ...)
{
    char details[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(details, sizeof details, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: expected %s: %s\n", file, line, condition, details);
    _exit(1);
}

#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_expectation(__FILE__, __LINE__, #condition, __VA_ARGS__);                         \
    } while (0)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + (bytes == 0));
    EXPECT(memory, "no memory for %zu bytes", bytes);
    return memory;
}

#endif
