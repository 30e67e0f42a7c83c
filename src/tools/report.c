#include "tools/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static FILE *file;
static char name[64];

tutti_status tt_check_report_open(void)
{
    char now[32];
    struct tm fields;
    strftime(now, sizeof now, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &fields));
    snprintf(name, sizeof name, "tutti-check-%s.txt", now);
    file = fopen(name, "wxe");
    if (!file)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot write %s in the working directory: %s", name,
                       tt_errno_text(errno));
    tt_check_print("Tutti %s, checked at %s\n", tutti_version(), now);
    return TUTTI_OK;
}

/* Each line is flushed, so that a check which is killed still shows how far it came. */
void tt_check_print(const char *format, ...)
{
    FILE *streams[] = {stdout, file};
    for (size_t i = 0; i < TT_LENGTH(streams) && streams[i]; i++) {
        va_list arguments;
        va_start(arguments, format);
        vfprintf(streams[i], format, arguments);
        va_end(arguments);
        fflush(streams[i]);
    }
}

tutti_status tt_check_report_close(void)
{
    if (!file)
        return TUTTI_OK;
    bool has_failed = ferror(file);
    has_failed |= fclose(file) != 0;
    file = NULL;
    if (has_failed)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot write %s: %s", name, tt_errno_text(errno));
    tt_check_print("this report is in %s\n", name);
    return TUTTI_OK;
}
