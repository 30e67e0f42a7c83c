/* The command line of tutti-bench. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdio.h>

#include "base/names.h"

enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_CSV,
};

enum memory {
    MEMORY_HOST,
    MEMORY_TUTTI,
    MEMORY_CUDA,
};

struct options {
    bool collectives[TT_BASIC_COLLECTIVES];
    size_t min_bytes;
    size_t max_bytes;
    int factor;
    int iterations; /* 0: as many as fit in a moment */
    int warmup;
    tutti_type type;
    tutti_op op;
    int root; /* -1: each rank in turn */
    bool in_place;
    enum memory memory;
    enum format format;
    const char *tuning_file; /* set by --tune */
    bool wants_help;
    bool wants_version;
    char error[256];
};

/* False, with `error` set, if the command line is wrong. */
bool options_parse(struct options *options, int argc, char **argv);
void options_print_usage(FILE *stream);

#endif
