/* tutti-run: starts an MPI program with the interposer that fits its MPI. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "mpi/early.h"

static const char usage[] =
    "usage: tutti-run [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Runs an MPI program with its collectives served by Tutti: mpirun -n 64 tutti-run ./program\n"
    "\n"
    "  --mpi openmpi|mpich|abi\n"
    "                       the program's MPI, where neither it nor the launcher shows it;\n"
    "                       mpich covers MVAPICH and Intel MPI, and abi is the standard ABI\n"
    "  --which              print the interposer's path, and run nothing\n"
    "  --version\n"
    "  --help\n";

/* These are the exit statuses that env and nice use. */
enum {
    OWN_FAILURE = 125,
    CANNOT_RUN = 126,
    NOT_FOUND = 127,
};

struct abi {
    const char *name;
    const char *title;
    const char *launcher_sets;
    const char *libraries[4]; /* how their names begin */
};

static const struct abi abis[] = {
    {"openmpi", "Open MPI", "OMPI_COMM_WORLD_SIZE", {"libmpi.so.40 "}},
    {"mpich", "MPICH", "MPI_LOCALNRANKS", {"libmpi.so.12 ", "libmpich.so.", "libmpi.so.0 "}},
    {"abi", "the standard ABI", NULL, {"libmpi_abi.so.1 "}},
};

TT_PRINTF(2, 3) static _Noreturn void fail(int status, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tt_mend_utf8(text);
    fprintf(stderr, "tutti-run: %s\n", text);
    exit(status);
}

/* Links are followed, since the loader finds a program's libraries from where it really is. */
static void find_program(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/')) {
        if (!realpath(name, path))
            fail(NOT_FOUND, "%s: %s", name, strerror(errno));
        return;
    }
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char candidate[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%.*s%s%s", length, at, length > 0 ? "/" : "", name);
        if (access(candidate, X_OK) == 0 && realpath(candidate, path))
            return;
        at += length;
        if (*at == '\0')
            fail(NOT_FOUND, "%s is not in PATH", name);
    }
}

enum linkage {
    SCRIPT,
    STATIC,
    DYNAMIC,
};

static enum linkage linkage_of(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header;
    enum linkage linkage = SCRIPT;
    if (read(file, &header, sizeof header) == sizeof header &&
        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0)
        linkage = STATIC;
    for (size_t i = 0; linkage == STATIC && i < header.e_phnum; i++) {
        Elf64_Phdr segment = {0};
        off_t at = (off_t)(header.e_phoff + i * header.e_phentsize);
        if (pread(file, &segment, sizeof segment, at) > 0 && segment.p_type == PT_INTERP)
            linkage = DYNAMIC;
    }
    close(file);
    return linkage;
}

/* Gives what ldd would print, without using a shell or running the program. */
static FILE *list_libraries(char *path, pid_t *loader)
{
    Dl_info own_loader;
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (!dladdr(tt_pointer(getauxval(AT_BASE)), &own_loader) || pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    char *words[] = {(char *)own_loader.dli_fname, "--list", path, NULL};
    int error = posix_spawn(loader, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0)
        close(ends[0]);
    return error == 0 ? fdopen(ends[0], "r") : NULL;
}

static bool starts_with(const char *text, const char *start)
{
    return start && strncmp(text, start, strlen(start)) == 0;
}

static const struct abi *abi_of_library(const char *name)
{
    for (const struct abi *abi = abis; abi < abis + TT_LENGTH(abis); abi++)
        for (size_t i = 0; i < TT_LENGTH(abi->libraries); i++)
            if (starts_with(name, abi->libraries[i]))
                return abi;
    return NULL;
}

/* Returns NULL if the program links to no MPI, as with a script or Python. */
static const struct abi *abi_of_program(const char *name)
{
    char path[PATH_MAX];
    find_program(name, path);
    enum linkage linkage = linkage_of(path);
    if (linkage == STATIC)
        fail(OWN_FAILURE, "%s is linked statically, so nothing can be preloaded under it", name);
    /* The interposer only says so, since a library may not end the program. */
    if (linkage == DYNAMIC && tt_setting_is_on("TUTTI_REQUIRED") && tt_has_static_mpi(path))
        fail(OWN_FAILURE, "TUTTI_REQUIRED is set, and %s cannot be served: " TT_STATIC_MPI, name);
    pid_t loader = 0;
    FILE *list = linkage == DYNAMIC ? list_libraries(path, &loader) : NULL;
    if (!list)
        return NULL;
    const struct abi *found = NULL;
    char unknown[NAME_MAX] = "";
    for (char line[2 * PATH_MAX]; fgets(line, sizeof line, list);) {
        const char *library = tt_trim(line);
        found = found ? found : abi_of_library(library);
        if (starts_with(library, "libmpi.so") || starts_with(library, "libmpi_"))
            snprintf(unknown, sizeof unknown, "%.*s", (int)strcspn(library, " "), library);
    }
    fclose(list);
    waitpid(loader, NULL, 0);
    if (!found && *unknown)
        fail(OWN_FAILURE,
             "%s uses %s, for which there is no interposer; if that has the ABI of Open MPI or of "
             "MPICH, say so with --mpi",
             name, unknown);
    return found;
}

static const struct abi *abi_of_launcher(void)
{
    for (const struct abi *abi = abis; abi < abis + TT_LENGTH(abis); abi++)
        if (abi->launcher_sets && getenv(abi->launcher_sets))
            return abi;
    return NULL;
}

static const struct abi *abi_named(const char *name)
{
    for (const struct abi *abi = abis; abi < abis + TT_LENGTH(abis); abi++)
        if (tt_same_name(name, abi->name))
            return abi;
    fail(OWN_FAILURE, "--mpi takes openmpi, mpich or abi, not \"%s\"", name);
}

/* This looks beside the tool first, so that a moved installation and a build tree both work. */
static void find_interposer(const struct abi *abi, char path[PATH_MAX])
{
    char home[PATH_MAX] = "";
    if (realpath("/proc/self/exe", home))
        *strrchr(home, '/') = '\0';
    const char *const places[][2] = {{home, "/.libs"}, {home, "/../lib"}, {TT_LIBDIR, ""}};
    for (size_t i = 0; i < TT_LENGTH(places); i++) {
        char candidate[2 * PATH_MAX];
        snprintf(candidate, sizeof candidate, "%s%s/libtutti-mpi%s%s.so", places[i][0],
                 places[i][1], abi ? "-" : "", abi ? abi->name : "");
        if (realpath(candidate, path))
            return;
    }
    fail(OWN_FAILURE,
         "Tutti was built without an interposer for %s; configure it with MPICC= the mpicc of that "
         "MPI, and install it again",
         abi ? abi->title : "any MPI");
}

static void preload(const char *path)
{
    if (strpbrk(path, " :"))
        fail(OWN_FAILURE, "LD_PRELOAD cannot name %s, which has a space or a colon in it", path);
    const char *others = getenv("LD_PRELOAD");
    char *list = NULL;
    if (asprintf(&list, "%s%s%s", others ? others : "", others ? ":" : "", path) < 0 ||
        setenv("LD_PRELOAD", list, 1) != 0)
        fail(OWN_FAILURE, "out of memory");
    free(list);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"mpi", required_argument, NULL, 'm'},
                                            {"which", no_argument, NULL, 'w'},
                                            {"version", no_argument, NULL, 'V'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const struct abi *abi = NULL;
    bool only_tells = false;
    for (int option = 0; (option = getopt_long(argc, argv, "+h", options, NULL)) != -1;) {
        if (option == 'V' || option == 'h')
            return fputs(option == 'V' ? "tutti-run " PACKAGE_VERSION "\n" : usage, stdout) < 0;
        if (option == '?')
            fail(OWN_FAILURE, "try --help");
        abi = option == 'm' ? abi_named(optarg) : abi;
        only_tells |= option == 'w';
    }
    if (optind == argc)
        fail(OWN_FAILURE, "name a program to run; try --help");
    abi = abi ? abi : abi_of_program(argv[optind]);
    char path[PATH_MAX];
    find_interposer(abi ? abi : abi_of_launcher(), path);
    if (only_tells)
        return puts(path) < 0;
    preload(path);
    execvp(argv[optind], argv + optind);
    fail(errno == ENOENT ? NOT_FOUND : CANNOT_RUN, "%s: %s", argv[optind], strerror(errno));
}
