/* The reduction kernels of each vector width that this CPU has. */
#include <math.h>

#include "reduce/reduce.h"
#include "unit.h"

#define EACH_LEVEL(level)                                                                          \
    for (enum tt_simd level = 0; level <= tt_simd_available(TT_SIMD_AVX512); level++) // NOLINT

static struct tt_reduction_scratch scratch;

static void reduce(enum tt_simd level, tutti_type type, tutti_op op, void *out, const void *rows,
                   int ranks, size_t count)
{
    struct tt_reduction reduction;
    assert_true(tt_reduction_init(&reduction, tt_kernels_for(level), type, op));
    reduction.scratch = &scratch;
    struct tt_operands operands = {ranks, -1, .first = rows, .stride = count * reduction.unit};
    tt_reduce(&reduction, out, &operands, count, ranks);
}

static void check_against_reference(enum tt_simd level, struct inputs inputs)
{
    uint64_t random = inputs.seed;
    size_t unit = reference_size(inputs.type);
    int ranks = 1 + random_below(&random, 9);
    size_t count = (size_t)random_below(&random, inputs.seed % 8 ? 200 : 5000);
    size_t shift = (size_t)random_below(&random, 64);
    char *rows = allocate(shift + (size_t)ranks * count * unit);
    char *expected = allocate(count * unit);
    for (size_t i = 0; i < count; i++) {
        for (int rank = 0; rank < ranks; rank++)
            reference_input(&inputs, rank, i, rows + shift + ((size_t)rank * count + i) * unit);
        reference_result(&inputs, ranks, i, expected + i * unit);
    }
    char *out = rows + shift + (size_t)random_below(&random, ranks) * count * unit;
    reduce(level, inputs.type, inputs.op, out, rows + shift, ranks, count);
    assert_memory_equal(out, expected, count * unit);
    free(rows);
    free(expected);
}

TEST(all_types_and_ops_match_the_reference_at_any_alignment)
{
    uint64_t seed = 0;
    EACH_LEVEL (level)
        for (tutti_type type = 1; type <= LAST_TYPE; type++)
            for (tutti_op op = 1; op <= LAST_OP; op++)
                for (int i = 0; i < 16 && reference_fits(type, op); i++)
                    check_against_reference(level, (struct inputs){type, op, ++seed});
}

TEST(only_ops_that_fit_a_type_have_a_kernel)
{
    struct tt_reduction reduction;
    for (tutti_type type = 1; type <= LAST_TYPE; type++)
        for (tutti_op op = 1; op <= LAST_OP; op++)
            assert_int_equal(tt_reduction_init(&reduction, &tt_kernels_portable, type, op),
                             reference_fits(type, op));
}

static void assert_same_float(double got, double expected)
{
    if (isnan(expected) ? !isnan(got) : got != expected || !signbit(got) != !signbit(expected))
        fail_msg("got %a, not %a", got, expected);
}

/* Each value, the tie above it, and the floats on both sides of that tie. */
static void check_conversions(const struct tt_kernels *kernels, tutti_type type, uint16_t half)
{
    uint16_t halves[8] = {half, (uint16_t)(half + 1)};
    float wide[8];
    kernels->widen[type](wide, halves, 8);
    assert_same_float(wide[0], reference_load(type, &half));
    wide[1] = (float)(((double)wide[0] + wide[1]) / 2);
    wide[2] = nextafterf(wide[1], INFINITY);
    wide[3] = nextafterf(wide[1], -INFINITY);
    wide[4] = wide[0] * 1.0005F;
    kernels->narrow[type](halves, wide, 8);
    for (int i = 0; i < 5; i++) {
        reference_store(type, &half, wide[i]);
        assert_same_float(reference_load(type, &halves[i]), reference_load(type, &half));
    }
}

TEST(every_16_bit_float_converts_exactly_and_rounds_to_even)
{
    EACH_LEVEL (level) {
        for (unsigned half = 0; half <= UINT16_MAX; half++) {
            check_conversions(tt_kernels_for(level), TUTTI_F16, (uint16_t)half);
            check_conversions(tt_kernels_for(level), TUTTI_BF16, (uint16_t)half);
        }
    }
}

TEST(a_nan_wins_min_and_max_from_either_side)
{
    float rows[2][40] = {{0}};
    for (int i = 0; i < 40; i++)
        rows[i % 2][i] = NAN;
    EACH_LEVEL (level) {
        for (tutti_op op = TUTTI_MIN; op <= TUTTI_MAX; op++) {
            float out[40];
            reduce(level, TUTTI_F32, op, out, rows, 2, 40);
            for (int i = 0; i < 40; i++)
                assert_true(isnan(out[i]));
        }
    }
}

TEST(halves_accumulate_in_f32)
{
    /* In bf16, 256 + 1 is 256. */
    static const double values[] = {256, 1, 1, 0};
    uint16_t rows[4];
    uint16_t out = 0;
    for (int i = 0; i < 4; i++)
        reference_store(TUTTI_BF16, &rows[i], values[i]);
    reduce(TT_SIMD_PORTABLE, TUTTI_BF16, TUTTI_SUM, &out, rows, 4, 1);
    assert_same_float(reference_load(TUTTI_BF16, &out), 258);
}

TEST(operands_combine_as_a_pairwise_tree)
{
    uint64_t random = 1;
    float v[7][100];
    for (int rank = 0; rank < 7; rank++)
        for (int i = 0; i < 100; i++)
            v[rank][i] = ldexpf((float)random_below(&random, 1 << 24), random_below(&random, 8));
    EACH_LEVEL (level) {
        float out[100];
        reduce(level, TUTTI_F32, TUTTI_SUM, out, v, 7, 100);
        for (int i = 0; i < 100; i++)
            assert_same_float(out[i], ((v[0][i] + v[1][i]) + (v[2][i] + v[3][i])) +
                                          ((v[4][i] + v[5][i]) + v[6][i]));
    }
}

TEST(a_nan_wins_minloc_and_maxloc_with_the_lowest_index)
{
    struct {
        float value;
        int index;
    } rows[4] = {{1, 0}, {NAN, 7}, {-1, 1}, {NAN, 5}}, out;
    for (tutti_op op = TUTTI_MINLOC; op <= TUTTI_MAXLOC; op++) {
        reduce(TT_SIMD_PORTABLE, TUTTI_F32_INT, op, &out, rows, 4, 1);
        assert_int_equal(out.index, 5);
    }
}

/* Random bits, so NaNs of many kinds among them. A fused multiply-add would show too. */
TEST(reproducible_kernels_give_the_same_bits_at_every_width_and_count)
{
    enum {
        WORDS = 1024
    };
    uint64_t random = 1;
    uint64_t rows[3][WORDS];
    for (size_t i = 0; i < 3 * WORDS; i++)
        rows[i / WORDS][i % WORDS] = i % 2 ? next_random(&random) | UINT64_C(0x7ff07f807f807f80)
                                           : (next_random(&random) & UINT64_C(0x83ffffff83ffffff)) |
                                                 UINT64_C(0x3c0000003c000000);
    for (int variant = 0; variant < 6 * 3; variant++) {
        static const tutti_op ops[] = {TUTTI_SUM, TUTTI_PROD, TUTTI_AVG};
        tutti_type type = TUTTI_F16 + variant / 3;
        char results[2][sizeof *rows];
        EACH_LEVEL (level) {
            struct tt_reduction reduction;
            tt_reduction_init(&reduction, tt_kernels_for(level), type, ops[variant % 3]);
            reduction.scratch = &scratch;
            tt_reduction_make_reproducible(&reduction, tt_kernels_for(level), type,
                                           ops[variant % 3]);
            size_t together = level == 0 ? reduction.unit : sizeof *rows;
            for (size_t at = 0; at < sizeof *rows; at += together)
                tt_reduce(&reduction, results[level > 0] + at,
                          &(struct tt_operands){3, -1, .first = (char *)rows + at,
                                                .stride = sizeof *rows},
                          together / reduction.unit, 3);
            assert_memory_equal(results[level > 0], results[0], sizeof *rows);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_types_and_ops_match_the_reference_at_any_alignment),
        cmocka_unit_test(only_ops_that_fit_a_type_have_a_kernel),
        cmocka_unit_test(every_16_bit_float_converts_exactly_and_rounds_to_even),
        cmocka_unit_test(a_nan_wins_min_and_max_from_either_side),
        cmocka_unit_test(a_nan_wins_minloc_and_maxloc_with_the_lowest_index),
        cmocka_unit_test(reproducible_kernels_give_the_same_bits_at_every_width_and_count),
        cmocka_unit_test(halves_accumulate_in_f32),
        cmocka_unit_test(operands_combine_as_a_pairwise_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
