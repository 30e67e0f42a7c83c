/* How failures reach the user. */
#ifndef TT_BASE_ERROR_H
#define TT_BASE_ERROR_H

#include "base/text.h"
#include "tutti.h"

enum {
    TT_ERROR_MAX = 512
};

/* A failure that is kept to be reported later, or by another thread or rank. */
struct tt_failure {
    tutti_status status;
    char text[TT_ERROR_MAX];
};

/* Sets this thread's message. The arguments may include tutti_last_error(). */
void tt_set_error(const char *format, ...) TT_PRINTF(1, 2);

/* Sets this thread's message and yields `status`. It is a macro so that analysers see that
 * value. */
#define TT_FAIL(status, ...) (tt_set_error(__VA_ARGS__), (tutti_status)(status))

#define TT_NO_MEMORY(what) TT_FAIL(TUTTI_ERR_RESOURCE, "out of memory for %s", what)

/* Returns early with the status of a call that failed. */
#define TT_TRY(call)                                                                               \
    do {                                                                                           \
        tutti_status tried = (call);                                                               \
        if (TT_UNLIKELY(tried != TUTTI_OK))                                                        \
            return tried;                                                                          \
    } while (0)

/* Keeps `status` with this thread's message. */
void tt_failure_keep(struct tt_failure *failure, tutti_status status);

/* Makes a kept failure this thread's message again, and returns its status. */
tutti_status tt_failure_raise(const struct tt_failure *failure);

/* Returns the text of an errno value, which is valid until this thread asks for another. */
const char *tt_errno_text(int number);

#endif
