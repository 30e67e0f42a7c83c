#include "options.h"

#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "pattern.h"
#include "workload.h"

enum {
    MAX_ITERATIONS = 10000000,
    OPTION_IN_PLACE = 256,
    OPTION_MEMORY,
    OPTION_JSON,
    OPTION_CSV,
    OPTION_TUNE,
    OPTION_VERSION,
};

void options_print_usage(FILE *stream)
{
    fputs("usage: mpirun -n RANKS tutti-bench [COLLECTIVE...] [OPTION...]\n"
          "Times collectives over a sweep of sizes, and checks every result.\n"
          "COLLECTIVE is allreduce (the default), another of tutti-info --algorithms, or all.\n"
          "\n"
          "  -b, --minbytes SIZE       the smallest size, such as 0, 8 or 4k [8]\n"
          "  -e, --maxbytes SIZE       the largest size [16M]\n"
          "  -m, --message-size [MIN:]MAX\n"
          "  -f, --stepfactor N        from one size to the next [2]\n"
          "  -n, -i, --iters N         timed calls of each size [as many as fit in 0.1 s]\n"
          "  -w, -x, --warmup N        untimed calls before them [3]\n"
          "  -d, -T, --datatype TYPE   i8 to i64, u8 to u64, f16, bf16, f32, f64 [f32]\n"
          "  -o, --op OP               sum, prod, min, max, avg, land, band ... [sum]\n"
          "  -r, --root RANK           [each rank in turn]\n"
          "  -c, --check [N]           accepted and ignored: results are always checked\n"
          "      --in-place\n"
          "      --memory KIND         buffers from malloc (host), tutti_alloc (tutti) or a GPU "
          "(cuda) [host]\n"
          "      --json, --csv\n"
          "      --tune [FILE]         measure the cluster for TUTTI_TUNING instead [tutti.tune]\n"
          "  -h, --help, --version\n",
          stream);
}

/* The names that osu_allreduce and nccl-tests use, too. */
static tutti_type find_type(const char *name)
{
    static const struct {
        const char *name;
        tutti_type type;
    } aliases[] = {
        {"int8", TUTTI_I8},       {"uint8", TUTTI_U8},       {"int16", TUTTI_I16},
        {"uint16", TUTTI_U16},    {"int32", TUTTI_I32},      {"uint32", TUTTI_U32},
        {"int64", TUTTI_I64},     {"uint64", TUTTI_U64},     {"half", TUTTI_F16},
        {"bfloat16", TUTTI_BF16}, {"float", TUTTI_F32},      {"double", TUTTI_F64},
        {"int", TUTTI_I32},       {"mpi_char", TUTTI_I8},    {"mpi_int", TUTTI_I32},
        {"mpi_float", TUTTI_F32}, {"mpi_double", TUTTI_F64},
    };
    for (size_t i = 0; i < TT_LENGTH(aliases); i++)
        if (tt_same_name(name, aliases[i].name))
            return aliases[i].type;
    return tt_find_name(name, tt_type_names, TUTTI_F64 + 1);
}

static bool parse_range(struct options *options, const char *value)
{
    char text[128];
    snprintf(text, sizeof text, "%s", value);
    char *rest = text;
    const char *first = tt_next_item(&rest, ":");
    if (!rest)
        return tt_parse_size(first, &options->max_bytes);
    return (!*first || tt_parse_size(first, &options->min_bytes)) &&
           (!*rest || tt_parse_size(rest, &options->max_bytes));
}

static bool parse_memory(const char *value, struct options *options)
{
    static const char *const names[] = {
        [MEMORY_HOST] = "host", [MEMORY_TUTTI] = "tutti", [MEMORY_CUDA] = "cuda"};
    int memory = tt_find_name(value, names, TT_LENGTH(names));
    options->memory = memory < 0 ? MEMORY_HOST : (enum memory)memory;
    return memory >= 0;
}

/* Returns what the option takes if `value` is not that, else NULL. */
static const char *apply(struct options *options, int option, const char *value)
{
    switch (option) {
    case 'b':
        return tt_parse_size(value, &options->min_bytes) ? NULL : "a size";
    case 'e':
        return tt_parse_size(value, &options->max_bytes) ? NULL : "a size";
    case 'm':
        return parse_range(options, value) ? NULL : "a size or MIN:MAX";
    case 'f':
        return tt_parse_int(value, 2, INT32_MAX, &options->factor) ? NULL : "a factor from 2 on";
    case 'n':
    case 'i':
        return tt_parse_int(value, 1, MAX_ITERATIONS, &options->iterations)
                   ? NULL
                   : "a number of calls from 1 to 10000000";
    case 'w':
    case 'x':
        return tt_parse_int(value, 0, INT32_MAX, &options->warmup) ? NULL : "a number of calls";
    case 'd':
    case 'T':
        options->type = find_type(value);
        return options->type > 0 ? NULL : "a type that tutti-bench knows";
    case 'o':
        options->op = tt_find_name(value, tt_op_names, TUTTI_BXOR + 1);
        return options->op > 0 ? NULL : "an op that tutti-bench knows";
    case 'r':
        return tt_parse_int(value, 0, INT32_MAX, &options->root) ? NULL : "a rank";
    case OPTION_MEMORY:
        return parse_memory(value, options) ? NULL : "host, tutti or cuda";
    case OPTION_TUNE:
        options->tuning_file = value ? value : "tutti.tune";
        return NULL;
    case OPTION_JSON:
        options->format = FORMAT_JSON;
        return NULL;
    case OPTION_CSV:
        options->format = FORMAT_CSV;

        return NULL;
    default:
        options->in_place |= option == OPTION_IN_PLACE;
        options->wants_help |= option == 'h';
        options->wants_version |= option == OPTION_VERSION;
        return NULL;
    }
}

static bool add_collectives(struct options *options, char *list)
{
    for (char *name = NULL; (name = tt_next_item(&list, ","));) {
        bool is_known = false;
        for (enum tt_collective i = 0; i < TT_BASIC_COLLECTIVES; i++) {
            if (tt_same_name(name, "all") || tt_same_name(name, tt_collective_names[i]))
                is_known = options->collectives[i] = true;
        }
        if (!is_known) {
            tt_append(options->error, sizeof options->error,
                      "\"%s\" is no collective that tutti-bench times", name);
            return false;
        }
    }
    return true;
}

static bool check_whole(struct options *options)
{
    if (options->min_bytes > options->max_bytes)
        tt_append(options->error, sizeof options->error,
                  "the smallest size, %zu, is above the largest, %zu", options->min_bytes,
                  options->max_bytes);
    else if (!pattern_can_reduce(options->type, options->op))
        tt_append(options->error, sizeof options->error, "the op %s does not fit the type %s",
                  tt_op_name(options->op), tt_type_name(options->type));
    else if (options->op == TUTTI_AVG &&
             (options->collectives[TT_SCAN] || options->collectives[TT_EXSCAN]))
        tt_append(options->error, sizeof options->error, "the op avg does not fit a scan");
    return !*options->error;
}

static const struct option long_options[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"message-size", required_argument, NULL, 'm'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"iters", required_argument, NULL, 'n'},
    {"iterations", required_argument, NULL, 'n'},
    {"warmup", required_argument, NULL, 'w'},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"datatype", required_argument, NULL, 'd'},
    {"type", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"check", optional_argument, NULL, 'c'},
    {"validation", no_argument, NULL, 'c'},
    {"in-place", no_argument, NULL, OPTION_IN_PLACE},
    {"memory", required_argument, NULL, OPTION_MEMORY},
    {"json", no_argument, NULL, OPTION_JSON},
    {"csv", no_argument, NULL, OPTION_CSV},
    {"tune", optional_argument, NULL, OPTION_TUNE},
    {"version", no_argument, NULL, OPTION_VERSION},
    {"help", no_argument, NULL, 'h'},
    {0},
};

bool options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){.min_bytes = SIZE_MAX,
                                .max_bytes = 16 * TT_MIB,
                                .factor = 2,
                                .warmup = 3,
                                .type = TUTTI_F32,
                                .op = TUTTI_SUM,
                                .root = -1};
    static const char letters[] = ":b:e:m:f:n:i:w:x:d:T:o:r:c::h";
    for (int option = 0; (option = getopt_long(argc, argv, letters, long_options, NULL)) != -1;) {
        int ignored = 0;
        if (option == 'c' && optind < argc && tt_parse_int(argv[optind], 0, INT32_MAX, &ignored))
            optind++;
        if (option == OPTION_TUNE && !optarg && optind < argc && *argv[optind] != '-')
            optarg = argv[optind++];
        const char *expected = apply(options, option, optarg);
        if (option == '?' || option == ':')
            tt_append(options->error, sizeof options->error, "%s %s", argv[optind - 1],
                      option == '?' ? "is no option; try --help" : "needs a value");
        else if (expected)
            tt_append(options->error, sizeof options->error, "\"%s\" is not %s", optarg, expected);
        if (*options->error)
            return false;
    }
    if (options->min_bytes == SIZE_MAX)
        options->min_bytes = tt_min(8, options->max_bytes);
    options->collectives[TT_ALLREDUCE] = optind == argc;
    for (int i = optind; i < argc; i++)
        if (!add_collectives(options, argv[i]))
            return false;
    return check_whole(options);
}
