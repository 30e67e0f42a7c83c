/* tutti-bench: sweeps sizes for each collective that was asked for. */
#include "cuda.h"
#include "output.h"
#include "tune.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

struct bench {
    struct options options;
    struct output output;
    tutti_comm *world;
    bool is_printer;
    bool saw_wrong;
};

static bool sweep_sizes(struct bench *bench, struct workload *work)
{
    size_t last = work->count;
    size_t factor = (size_t)bench->options.factor;
    work->count = tt_min(bench->options.min_bytes / tt_type_size(work->type), last);
    for (;;) {
        struct measurement result;
        if (!measure(work, &bench->options, bench->world, &result))
            return false;
        bench->saw_wrong |= result.wrong > 0;
        if (bench->is_printer)
            output_row(&bench->output, work, &result);
        if (work->count == last || work->count > last / factor)
            return true;
        work->count = tt_max(work->count * factor, 1);
    }
}

static bool sweep(struct bench *bench, enum tt_collective collective)
{
    const struct options *options = &bench->options;
    struct workload work = {
        .collective = collective,
        .type = options->type,
        .op = options->op,
        .in_place = options->in_place,
        .allocator = options->memory == MEMORY_TUTTI ? bench->world : NULL,
        .is_on_gpu = options->memory == MEMORY_CUDA,
        .rank = tutti_rank(bench->world),
        .size = tutti_size(bench->world),
        .count = collective == TT_BARRIER ? 0 : options->max_bytes / tt_type_sizes[options->type],
    };
    bool is_open = workload_open(&work);
    if (!is_open)
        fprintf(stderr, "tutti-bench: rank %d has no memory for a %s of %zu bytes\n", work.rank,
                tt_collective_names[collective], options->max_bytes);
    bool done = all_ranks_agree(is_open, bench->world) && sweep_sizes(bench, &work);
    workload_close(&work);
    return done;
}

/* A node's ranks take its GPUs in turn. Of those that have none, the first says so. */
static bool open_gpus(const struct bench *bench)
{
    tutti_comm *node = NULL;
    if (tutti_comm_split_node(bench->world, &node) != TUTTI_OK)
        return false;
    const char *obstacle = cuda_open(tutti_rank(node));
    tutti_comm_free(node);
    int32_t rank = tutti_rank(bench->world);
    int32_t first = obstacle ? rank : INT32_MAX;
    if (tutti_allreduce(&first, &first, 1, TUTTI_I32, TUTTI_MIN, bench->world) != TUTTI_OK)
        return false;
    if (first == rank)
        fprintf(stderr, "tutti-bench: --memory cuda needs a GPU, and rank %d has none: %s\n", rank,
                obstacle);
    return first == INT32_MAX;
}

static int run(struct bench *bench)
{
    if (bench->options.tuning_file)
        return tune(bench->options.tuning_file, bench->world) ? 0 : EXIT_FAILED;
    if (bench->options.memory == MEMORY_CUDA && !open_gpus(bench))
        return EXIT_FAILED;
    bench->output.format = bench->options.format;
    if (bench->is_printer)
        output_begin(&bench->output, &bench->options, tutti_size(bench->world));
    bool done = true;
    for (enum tt_collective collective = 0; collective < TT_BASIC_COLLECTIVES && done; collective++)
        done = !bench->options.collectives[collective] || sweep(bench, collective);
    if (bench->is_printer && !output_end(&bench->output)) {
        perror("tutti-bench: cannot write the results");
        done = false;
    }
    if (bench->is_printer && bench->saw_wrong)
        fprintf(stderr, "tutti-bench: some results were wrong\n");
    return done && !bench->saw_wrong ? 0 : EXIT_FAILED;
}

/* The job starts first, so that only one rank speaks. */
static int obey(struct bench *bench)
{
    struct options *options = &bench->options;
    if (!*options->error && options->root >= tutti_size(bench->world))
        snprintf(options->error, sizeof options->error, "root %d is not one of the ranks 0 to %d",
                 options->root, tutti_size(bench->world) - 1);
    if (!*options->error && !options->wants_help && !options->wants_version)
        return run(bench);
    if (bench->is_printer && *options->error)
        fprintf(stderr, "tutti-bench: %s\n", options->error);
    else if (bench->is_printer && options->wants_help)
        options_print_usage(stdout);
    else if (bench->is_printer)
        printf("%s\n", tutti_version());
    return *options->error ? EXIT_USAGE : 0;
}

int main(int argc, char **argv)
{
    struct bench bench = {0};
    if (options_parse(&bench.options, argc, argv) && bench.options.memory == MEMORY_CUDA)
        cuda_load();
    if (tutti_init(NULL, &bench.world) != TUTTI_OK) {
        fprintf(stderr, "tutti-bench: %s\n", tutti_last_error());
        return EXIT_FAILED;
    }
    bench.is_printer = tutti_rank(bench.world) == 0;
    int status = obey(&bench);
    if (tutti_finalize(bench.world) == TUTTI_OK)
        return status;
    fprintf(stderr, "tutti-bench: %s\n", tutti_last_error());
    return EXIT_FAILED;
}
