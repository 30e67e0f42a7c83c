/* Reads a tuning file: lines of NAME = NUMBER, and comments. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "plan/model.h"

enum {
    FORMAT = 1,
    LARGEST_FILE = 16 * 1024,
};

#define LOWEST_FIGURE 1e-6
#define HIGHEST_FIGURE 1e6

enum unit {
    MICROSECONDS,
    GB_A_SECOND,
    RATIO,
};

#define OF_LINK(name, id, field, unit)                                                             \
    {                                                                                              \
        name, offsetof(struct tt_model, links[id].field), unit                                     \
    }
#define LINK(name, id)                                                                             \
    OF_LINK(name "_latency_us", id, latency, MICROSECONDS),                                        \
        OF_LINK(name "_overhead_us", id, overhead, MICROSECONDS),                                  \
        OF_LINK(name "_gb_s", id, per_byte, GB_A_SECOND)
#define UPLINKS(name, id)                                                                          \
    OF_LINK(name "_uplink_latency_us", id, uplink_latency, MICROSECONDS),                          \
        OF_LINK(name "_taper", id, taper, RATIO)

static const struct figure {
    const char *name;
    size_t offset;
    enum unit unit;
} figures[] = {
    LINK("shm", TT_TRANSPORT_SHM),
    LINK("verbs", TT_TRANSPORT_VERBS),
    LINK("tcp", TT_TRANSPORT_TCP),
    UPLINKS("verbs", TT_TRANSPORT_VERBS),
    UPLINKS("tcp", TT_TRANSPORT_TCP),
    {"node_step_us", offsetof(struct tt_model, node_step), MICROSECONDS},
    {"copy_gb_s", offsetof(struct tt_model, copy_per_byte), GB_A_SECOND},
    {"reduce_gb_s", offsetof(struct tt_model, reduce_per_byte), GB_A_SECOND},
};

struct reader {
    struct tt_model model;
    int line;
    bool has_format;
    int set_on_line[TT_LENGTH(figures)];
};

#define REFUSE(...) TT_FAIL(TUTTI_ERR_SETTING, __VA_ARGS__)

static tutti_status read_format(struct reader *reader, const char *value)
{
    int format = 0;
    if (!tt_parse_int(value, 1, INT32_MAX, &format))
        return REFUSE("the format is \"%.40s\", but must be a whole number from 1 on", value);
    if (format > FORMAT)
        return REFUSE("format %d is from a later Tutti; this one reads up to %d", format, FORMAT);
    reader->has_format = true;
    return TUTTI_OK;
}

static size_t nearest_figure(const char *name)
{
    size_t nearest = 0;
    for (size_t i = 1; i < TT_LENGTH(figures); i++)
        if (tt_edit_distance(name, figures[i].name) < tt_edit_distance(name, figures[nearest].name))
            nearest = i;
    return nearest;
}

static tutti_status read_figure(struct reader *reader, const char *name, const char *value)
{
    size_t index = nearest_figure(name);
    const struct figure *figure = &figures[index];
    double number = 0;
    if (!tt_same_name(name, figure->name))
        return REFUSE("\"%.40s\" is no figure; did you mean %s?", name, figure->name);
    if (reader->set_on_line[index])
        return REFUSE("%s was already set on line %d", figure->name, reader->set_on_line[index]);
    if (!tt_parse_real(value, &number) || number < LOWEST_FIGURE || number > HIGHEST_FIGURE)
        return REFUSE("%s is \"%.40s\", but must be a number such as 2.5, from 0.000001 to 1000000",
                      figure->name, value);
    reader->set_on_line[index] = reader->line;
    double kept[] = {
        [MICROSECONDS] = number * 1e-6, [GB_A_SECOND] = 1e-9 / number, [RATIO] = number};
    memcpy((char *)&reader->model + figure->offset, &kept[figure->unit], sizeof *kept);
    return TUTTI_OK;
}

static tutti_status read_line(struct reader *reader, char *line)
{
    /* Text pasted from a web page has no-break spaces, which look like any other. */
    for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
        memset(space, ' ', 2);
    char *value = tt_next_item(&line, "#");
    if (*value == '\0')
        return TUTTI_OK;
    const char *name = tt_unquote(tt_next_item(&value, "="));
    if (!value)
        return REFUSE("\"%.40s\" is not of the form NAME = NUMBER", name);
    if (tt_same_name(name, "format"))
        return read_format(reader, tt_unquote(value));
    return read_figure(reader, name, tt_unquote(value));
}

/* Lines may end as on Unix, Windows or an old Mac. */
static tutti_status read_text(struct reader *reader, char *text, const char *end)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    for (reader->line = 1;; reader->line++) {
        char *line_end = text + strcspn(text, "\r\n");
        if (*line_end == '\0' && line_end < end)
            return REFUSE("this is not plain text; save it as UTF-8, not as UTF-16");
        char *next = line_end + (strncmp(line_end, "\r\n", 2) == 0 ? 2 : 1);
        *line_end = '\0';
        TT_TRY(read_line(reader, text));
        if (next >= end)
            return reader->has_format ? TUTTI_OK
                                      : REFUSE("the file ends without \"format = %d\"", FORMAT);
        text = next;
    }
}

/* Reads one byte more than the limit, to tell a file that is too large. */
static tutti_status read_file(const char *path, char text[LARGEST_FILE + 2], size_t *length)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : 1;
    while (got > 0 && *length <= LARGEST_FILE) {
        got = read(fd, text + *length, LARGEST_FILE + 1 - *length);
        *length += got > 0 ? (size_t)got : 0;
    }
    int cause = errno;
    if (fd >= 0)
        close(fd);
    text[*length] = '\0';
    if (got < 0)
        return REFUSE("cannot read the tuning file %.300s: %s", path, tt_errno_text(cause));
    if (*length > LARGEST_FILE)
        return REFUSE("the tuning file %.300s is larger than %d bytes", path, LARGEST_FILE);
    return TUTTI_OK;
}

tutti_status tt_model_load(struct tt_model *model, const char *path)
{
    char text[LARGEST_FILE + 2];
    size_t length = 0;
    TT_TRY(read_file(path, text, &length));
    struct reader reader = {.model = *model};
    if (read_text(&reader, text, text + length) != TUTTI_OK)
        return REFUSE("the tuning file %.300s, line %d: %s", path, reader.line, tutti_last_error());
    *model = reader.model;
    return TUTTI_OK;
}
