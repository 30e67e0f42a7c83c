#include "output.h"

enum {
    FORMAT_VERSION = 1
};

void output_begin(const struct output *output, const struct options *options, int ranks)
{
    if (output->format == FORMAT_JSON) {
        printf("{\"format\": %d, \"version\": \"%s\", \"ranks\": %d, \"results\": [",
               FORMAT_VERSION, tutti_version(), ranks);
    } else if (output->format == FORMAT_CSV) {
        printf("collective,ranks,bytes,type,op,in_place,calls,median_us,p99_us,algbw_gb_s,"
               "busbw_gb_s,wrong,algorithm\n");
    } else {
        printf("# Tutti %s, %d ranks, %s, %s%s\n", tutti_version(), ranks,
               tt_type_name(options->type), tt_op_name(options->op),
               options->in_place ? ", in place" : "");
        printf("# %-13s %10s %11s %11s %10s %10s %6s  %s\n", "collective", "bytes", "median us",
               "p99 us", "alg GB/s", "bus GB/s", "wrong", "algorithm");
    }
}

void output_row(struct output *output, const struct workload *work,
                const struct measurement *result)
{
    const char *name = tt_collective_names[work->collective];
    const char *type = tt_type_name(work->type);
    const char *op = tt_op_name(work->op);
    size_t bytes = work->count * tt_type_size(work->type);
    double median = result->median * 1e6;
    double p99 = result->p99 * 1e6;
    double algbw = result->median > 0 ? workload_bytes(work) / result->median / 1e9 : 0;
    double busbw = algbw * workload_bus_factor(work);
    if (output->format == FORMAT_JSON)
        printf("%s\n  {\"collective\": \"%s\", \"bytes\": %zu, \"type\": \"%s\", \"op\": \"%s\", "
               "\"in_place\": %s, \"calls\": %d, \"median_us\": %.3f, \"p99_us\": %.3f, "
               "\"algbw_gb_s\": %.6g, \"busbw_gb_s\": %.6g, \"wrong\": %d, \"algorithm\": \"%s\"}",
               output->rows > 0 ? "," : "", name, bytes, type, op,
               work->in_place ? "true" : "false", result->calls, median, p99, algbw, busbw,
               result->wrong, result->algorithm);
    else if (output->format == FORMAT_CSV)
        printf("%s,%d,%zu,%s,%s,%d,%d,%.3f,%.3f,%.6g,%.6g,%d,%s\n", name, work->size, bytes, type,
               op, work->in_place, result->calls, median, p99, algbw, busbw, result->wrong,
               result->algorithm);
    else
        printf("%-15s %10zu %11.2f %11.2f %10.3f %10.3f %6d  %s\n", name, bytes, median, p99, algbw,
               busbw, result->wrong, result->algorithm);
    output->rows++;
    fflush(stdout);
}

bool output_end(const struct output *output)
{
    if (output->format == FORMAT_JSON)
        printf("\n]}\n");
    return fflush(stdout) == 0 && !ferror(stdout);
}
