/* What tutti-info --check prints. With --deep, the same also goes into a file. */
#ifndef TT_TOOLS_REPORT_H
#define TT_TOOLS_REPORT_H

#include "base/error.h"

/* Makes a new file in the working directory, and starts it with the version and the time. */
tutti_status tt_check_report_open(void);
TT_PRINTF(1, 2) void tt_check_print(const char *format, ...);
/* Says where the file is, if there is one. */
tutti_status tt_check_report_close(void);

#endif
