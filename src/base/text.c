#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

char *tt_trim(char *text)
{
    text += skip_spaces(text) - text;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *tt_unquote(char *text)
{
    static const char *const pairs[][2] = {
        {"\"", "\""}, {"'", "'"}, {u8"\u201c", u8"\u201d"}, {u8"\u2018", u8"\u2019"}};
    text = tt_trim(text);
    size_t length = strlen(text);
    for (size_t i = 0; i < TT_LENGTH(pairs); i++) {
        size_t mark = strlen(pairs[i][0]);
        if (length >= 2 * mark && strncmp(text, pairs[i][0], mark) == 0 &&
            strcmp(text + length - mark, pairs[i][1]) == 0) {
            text[length - mark] = '\0';
            return tt_trim(text + mark);
        }
    }
    return text;
}

char *tt_next_item(char **list, const char *separators)
{
    char *item = strsep(list, separators);
    return item ? tt_trim(item) : NULL;
}

/* This avoids tolower(), whose answer for 'I' depends on the program's locale. */
static int fold(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '-' ? '_' : letter;
}

bool tt_same_name(const char *a, const char *b)
{
    while (*a && fold(*a) == fold(*b)) {
        a++;
        b++;
    }
    return *a == '\0' && *b == '\0';
}

int tt_find_name(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && tt_same_name(name, names[i]))
            return (int)i;
    return -1;
}

size_t tt_edit_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 63
    };
    size_t row[LONGEST + 1];
    size_t width = strnlen(b, LONGEST);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (fold(*a) != fold(b[j - 1]));
            diagonal = row[j];
            row[j] = tt_min(replaced, tt_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

static bool parse_digits(const char **text, unsigned long long *value)
{
    const char *start = skip_spaces(*text);
    if (!isdigit((unsigned char)*start))
        return false;
    char *end = NULL;
    errno = 0;
    *value = strtoull(start, &end, 10);
    *text = skip_spaces(end);
    return errno == 0;
}

bool tt_parse_size(const char *text, size_t *size)
{
    static const char units[] = "kmgt";
    unsigned long long number = 0;
    if (!parse_digits(&text, &number))
        return false;
    unsigned shift = 0;
    const char *unit = *text ? strchr(units, fold(*text)) : NULL;
    if (unit) {
        shift = 10 * (unsigned)(unit - units + 1);
        text += fold(text[1]) == 'i' ? 2 : 1;
    }
    if (fold(*text) == 'b')
        text++;
    if (*skip_spaces(text) != '\0' || number > SIZE_MAX >> shift)
        return false;
    *size = (size_t)number << shift;
    return true;
}

bool tt_parse_int(const char *text, int lowest, int highest, int *value)
{
    unsigned long long number = 0;
    if (!parse_digits(&text, &number) || *text != '\0')
        return false;
    if (number > (unsigned long long)highest || (int)number < lowest)
        return false;
    *value = (int)number;
    return true;
}

bool tt_parse_real(const char *text, double *value)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end = NULL;
    double number = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end == text || *skip_spaces(end) != '\0' || !isfinite(number) || number < 0)
        return false;
    *value = number;
    return true;
}

bool tt_parse_flag(const char *text, bool *value)
{
    static const char *const words[] = {"0", "1", "no", "yes", "false", "true", "off", "on"};
    int word = tt_find_name(text, words, TT_LENGTH(words));
    if (word >= 0)
        *value = word % 2 == 1;
    return word >= 0;
}

void tt_append(char *text, size_t room, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, room - used, format, arguments);
    va_end(arguments);
}

/* Returns the bytes in the character that begins with `lead`, or 0 if none begins so. */
static size_t utf8_length(unsigned char lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

void tt_mend_utf8(char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        size_t wanted = utf8_length((unsigned char)*from);
        size_t found = 1;
        while (found < wanted && ((unsigned char)from[found] & 0xc0) == 0x80)
            found++;
        if (found == wanted) {
            memmove(to, from, found);
            to += found;
        } else if (wanted == 0 || from[found] != '\0') {
            *to++ = '?';
        }
        from += found;
    }
    *to = '\0';
}

/* On an unbuffered stream, fprintf would take 8 KiB of the caller's stack. */
/* A program may free its log's context once it has set another, so the lock is held for the call.
 */
static struct {
    pthread_rwlock_t lock;
    tutti_log_fn *log;
    void *context;
} listener = {.lock = PTHREAD_RWLOCK_INITIALIZER};

void tt_redirect_say(tutti_log_fn *log, void *context)
{
    pthread_rwlock_wrlock(&listener.lock);
    listener.log = log;
    listener.context = context;
    pthread_rwlock_unlock(&listener.lock);
}

void tt_say(const char *format, ...)
{
    char line[1024] = "tutti: ";
    char *text = line + strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof line - strlen(line) - 1, format, arguments);
    va_end(arguments);
    tt_mend_utf8(text);
    pthread_rwlock_rdlock(&listener.lock);
    if (listener.log) {
        listener.log(text, listener.context);
    } else {
        /* The line goes out in one write, so that ranks do not garble each other. */
        size_t used = strlen(line);
        line[used++] = '\n';
        fwrite(line, 1, used, stderr);
    }
    pthread_rwlock_unlock(&listener.lock);
}
