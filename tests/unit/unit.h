/* cmocka, with the headers that it wants before it. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "../support/expect.h"
#include "../support/reference.h"

#define TEST(name) static void name(void **unused __attribute__((unused)))

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != TUTTI_OK)                                                                    \
            fail_msg("%s", tutti_last_error());                                                    \
    } while (0)

#define assert_message(words)                                                                      \
    do {                                                                                           \
        if (!strstr(tutti_last_error(), words))                                                    \
            fail_msg("no \"%s\" in: %s", words, tutti_last_error());                               \
    } while (0)

#endif
