#include "mpi/early.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum {
    VALUE_BYTES = 64
};

static const char *read_setting(const char *name, char room[VALUE_BYTES])
{
    const char *value = getenv(name);
    snprintf(room, VALUE_BYTES, "%s", value ? value : "");
    return tt_unquote(room);
}

bool tt_setting_is_on(const char *name)
{
    char room[VALUE_BYTES];
    bool is_on = false;
    return tt_parse_flag(read_setting(name, room), &is_on) && is_on;
}

double tt_setting_seconds(const char *name, double fallback)
{
    char room[VALUE_BYTES];
    double seconds = 0;
    return tt_parse_real(read_setting(name, room), &seconds) ? seconds : fallback;
}

/* Each MPI holds the text of its own settings, even once it is stripped. Each text stands here in
 * two halves, or tutti-run would find it in itself. */
static bool holds_mpi(const char *file, size_t bytes)
{
    static const char *const marks[][2] = {{"MPIR_CVAR_BCAST", "_MIN_PROCS"},
                                           {"Whether you want MPI API", " parameters checked"}};
    for (size_t i = 0; i < TT_LENGTH(marks); i++) {
        char mark[VALUE_BYTES];
        snprintf(mark, sizeof mark, "%s%s", marks[i][0], marks[i][1]);
        if (memmem(file, bytes, mark, strlen(mark)))
            return true;
    }
    return false;
}

bool tt_has_static_mpi(const char *path)
{
    struct stat status = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    fstat(fd, &status);
    size_t bytes = (size_t)status.st_size;
    char *file = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (file == MAP_FAILED)
        return false;
    bool has_one = holds_mpi(file, bytes);
    munmap(file, bytes);
    return has_one;
}
