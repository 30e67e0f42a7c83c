/* usage: gpu-kernels [FILE]
 * Every reduction kernel against the host's, on random bits, so with NaNs, infinities, subnormals
 * and padding. With a file, it only writes their PTX there, as one module. */
#include <string.h>

#include "../../bench/cuda.h"
#include "../support/expect.h"
#include "../support/reference.h"
#include "gpu/cuda/launch.h"
#include "reduce/reduce.h"

enum {
    ELEMENTS = 301,
    MOST_SOURCES = 7,
    PITCH = 8192,
};

static _Alignas(16) char data[MOST_SOURCES + 1][PITCH];

/* Some elements are zeros, all ones or alike in all operands, which chance would seldom give. */
static void fill(size_t unit, size_t shift, uint64_t *random)
{
    for (size_t i = 0; i < sizeof data; i++)
        ((char *)data)[i] = (char)next_random(random);
    for (int source = 1; source <= MOST_SOURCES; source++) {
        for (size_t at = shift; at < ELEMENTS * unit; at += unit) {
            int choice = random_below(random, 12);
            if (choice < 2)
                memset(data[source] + at, -choice, unit);
            else if (choice < 6 && source > 1)
                memcpy(data[source] + at, data[source - 1] + at, choice < 4 ? unit : unit / 2);
        }
    }
}

static void compare(struct tt_gpu *gpu, char *device, struct tt_kernel_task task, size_t shift)
{
    static uint64_t random;
    size_t unit = tt_type_size(task.type);
    struct tt_reduction on_host;
    tt_reduction_init(&on_host, &tt_kernels_portable, task.type, task.op);
    tt_reduction_make_reproducible(&on_host, &tt_kernels_portable, task.type, task.op);
    static struct tt_reduction_scratch scratch;
    on_host.scratch = &scratch;
    task.rounds_each_pair = on_host.rounds_each_pair &= shift % 2;
    fill(unit, shift, &random);
    struct tt_gpu_reduction on_gpu = {task, ELEMENTS, .target = device + shift};
    for (int i = 0; i < task.sources; i++)
        on_gpu.sources[i] = device + (size_t)(1 + i) * PITCH + shift;
    char result[PITCH];
    EXPECT(tt_gpu_copy_now(gpu, device, data, sizeof data) == TUTTI_OK &&
               tt_gpu_reduce(gpu, &on_gpu) == TUTTI_OK &&
               tt_gpu_copy_now(gpu, result, device, PITCH) == TUTTI_OK,
           "%s", tutti_last_error());
    tt_reduce(&on_host, data[0] + shift,
              &(struct tt_operands){task.sources, -1, NULL, data[1] + shift, PITCH}, ELEMENTS,
              task.divisor);
    for (size_t i = 0; i < PITCH; i++)
        EXPECT(result[i] == data[0][i], "%s of %d %s, shifted by %zu: byte %zu is %x, not %x",
               tt_op_name(task.op), task.sources, tt_type_name(task.type), shift, i,
               (uint8_t)result[i], (uint8_t)data[0][i]);
}

static void write_kernel(FILE *file, struct tt_kernel_shape shape)
{
    static int serial;
    char *text = tt_kernel_write(&shape);
    const char *entry = text ? strstr(text, ".visible") : NULL;
    EXPECT(entry, "no kernel");
    fprintf(file, "%.*s.visible .entry kernel_%d%s", serial == 0 ? (int)(entry - text) : 0, text,
            serial, strchr(entry, '('));
    serial++;
    free(text);
}

/* By vectors, by bytes, and by halves or words. */
static void try_kernels(FILE *file, struct tt_gpu *gpu, char *device, tutti_type type, tutti_op op)
{
    int unit = tt_type_sizes[type];
    int accesses[] = {TT_KERNEL_VECTOR, 1, tt_min_int(unit, 2 + type % 2 * 2)};
    for (int turn = 0; turn < (int)LENGTH(accesses); turn++) {
        int sources = 2 + (type + op + 2 * turn) % (MOST_SOURCES - 1);
        struct tt_kernel_task task = {type, op, sources, op == TUTTI_AVG ? sources : 1,
                                      turn == 1 && unit == 2 && type > TUTTI_U64};
        if (file)
            write_kernel(file, (struct tt_kernel_shape){task, turn == 0 ? TT_KERNEL_VECTOR : unit,
                                                        accesses[turn]});
        else
            compare(gpu, device, task, (size_t)accesses[turn] % TT_KERNEL_VECTOR);
    }
}

int main(int argc, char **argv)
{
    FILE *file = argc > 1 ? fopen(argv[1], "w") : NULL;
    EXPECT(argc > 1 ? file != NULL : !cuda_open(0), "no file, or no GPU");
    char *device = file ? NULL : cuda_allocate(sizeof data, false);
    struct tt_allocation allocation = tt_allocation_at(device);
    struct tt_link gpus;
    struct tt_gpu *gpu = NULL;
    tt_list_init(&gpus);
    EXPECT(file || tt_gpu_for(&gpus, &allocation, &gpu) == TUTTI_OK, "%s", tutti_last_error());
    for (tutti_type type = 1; type <= LAST_TYPE; type++)
        for (tutti_op op = 1; op <= LAST_OP; op++)
            if (reference_fits(type, op))
                try_kernels(file, gpu, device, type, op);
    tt_gpus_close(&gpus);
    return file ? fclose(file) : 0;
}
