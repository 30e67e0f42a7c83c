/* Reading what people type, where letter case and spaces around a value never matter, and writing
 * what they read. */
#ifndef TT_BASE_TEXT_H
#define TT_BASE_TEXT_H

#include "base/util.h"
#include "tutti.h"

/* Cuts white space off both ends, in place. */
char *tt_trim(char *text);

/* Trims the text, and takes off one pair of quotation marks around it, straight or curly. */
char *tt_unquote(char *text);

/* Returns the next trimmed item of a list, which it cuts up in place, or NULL after the last. */
char *tt_next_item(char **list, const char *separators);

/* Returns whether two names are the same but for letter case, and - for _. */
bool tt_same_name(const char *a, const char *b);

/* Returns the index of `name`, or -1. Entries may be NULL. */
int tt_find_name(const char *name, const char *const *names, size_t count);

/* Returns how many single-letter edits turn one name into the other. */
size_t tt_edit_distance(const char *a, const char *b);

/* "65536", "64k", "64K", "64 KiB" and "64KB" are all 65536. */
bool tt_parse_size(const char *text, size_t *size);
bool tt_parse_int(const char *text, int lowest, int highest, int *value);
/* Reads a finite number that is not negative, with a decimal point whatever the locale. */
bool tt_parse_real(const char *text, double *value);
/* Reads 1, yes, true or on, and their opposites. */
bool tt_parse_flag(const char *text, bool *value);

/* Adds to the string in `text`, as much as fits. */
void tt_append(char *text, size_t room, const char *format, ...) TT_PRINTF(3, 4);

/* Makes a message valid UTF-8, in place. A character that a length limit has cut in two is dropped
 * at the end of the text. Elsewhere it becomes a question mark, as does any stray byte. */
void tt_mend_utf8(char *text);

/* Gives one line to the program's log if it has set one, and else prints it on stderr. */
void tt_say(const char *format, ...) TT_PRINTF(1, 2);
void tt_redirect_say(tutti_log_fn *log, void *context);

#endif
