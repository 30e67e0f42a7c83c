#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[TT_ERROR_MAX];

const char *tutti_last_error(void)
{
    return last_error;
}

void tutti_set_log(tutti_log_fn *log, void *context)
{
    tt_redirect_say(log, context);
}

void tt_set_error(const char *format, ...)
{
    char text[TT_ERROR_MAX] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tt_mend_utf8(text);
    memcpy(last_error, text, sizeof text);
}

void tt_failure_keep(struct tt_failure *failure, tutti_status status)
{
    failure->status = status;
    memcpy(failure->text, last_error, sizeof last_error);
}

tutti_status tt_failure_raise(const struct tt_failure *failure)
{
    /* The text may come from another rank, so its terminator is not trusted. */
    return TT_FAIL(failure->status, "%.*s", TT_ERROR_MAX - 1, failure->text);
}

const char *tt_errno_text(int number)
{
    static _Thread_local char room[128];
    return strerror_r(number, room, sizeof room);
}
