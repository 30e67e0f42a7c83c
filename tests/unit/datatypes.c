/* Derived types, against the list of each byte's place that their definition spells out. */
#include "../support/reference.h"
#include "api/types.h"
#include "unit.h"

enum {
    MOST_BYTES = 1 << 14,
    MOST_PARTS = 4,
    MEMORY = 1 << 22, /* an element's address lies in its middle */
};

struct drawn {
    tutti_type type;
    size_t size;
    ptrdiff_t extent;
    ptrdiff_t *places;
};

static void discard(struct drawn drawn)
{
    if (tt_is_derived(drawn.type))
        assert_int_equal(tutti_type_free(drawn.type), TUTTI_OK);
    free(drawn.places);
}

/* Strides may be negative, and parts may be empty or lie on each other. */
static struct drawn draw(uint64_t *random, int depth)
{
    struct drawn made = {.places = allocate(MOST_BYTES * sizeof *made.places)};
    if (depth == 0) {
        made.size = 1 + (size_t)random_below(random, random_below(random, 4) ? 17 : 200);
        for (size_t i = 0; i < made.size; i++)
            made.places[i] = (ptrdiff_t)i;
        made.type = tutti_opaque_type(made.size);
        made.extent = (ptrdiff_t)made.size;
        return made;
    }
    tutti_part parts[MOST_PARTS];
    struct drawn inner[MOST_PARTS];
    size_t count = 1 + (size_t)(random_below(random, 2) * random_below(random, MOST_PARTS));
    for (size_t i = 0; i < count; i++) {
        inner[i] = draw(random, random_below(random, depth));
        ptrdiff_t stride =
            random_below(random, 2) ? inner[i].extent : random_below(random, 900) - 300;
        ptrdiff_t offset =
            random_below(random, 2) ? (ptrdiff_t)made.size : random_below(random, 900) - 300;
        size_t most = (MOST_BYTES - made.size) / tt_max(inner[i].size, 1);
        parts[i] = (tutti_part){offset, tt_min((size_t)random_below(random, 7), most), stride,
                                inner[i].type};
        for (size_t item = 0; item < parts[i].count; item++)
            for (size_t at = 0; at < inner[i].size; at++)
                made.places[made.size++] = offset + (ptrdiff_t)item * stride + inner[i].places[at];
    }
    made.extent = random_below(random, 2) ? (ptrdiff_t)made.size : random_below(random, 3000) - 500;
    assert_int_equal(tutti_type_create(parts, count, made.extent, &made.type), TUTTI_OK);
    for (size_t i = 0; i < count; i++)
        discard(inner[i]);
    return made;
}

static ptrdiff_t place_of(const struct drawn *drawn, size_t byte)
{
    return (ptrdiff_t)(byte / drawn->size) * drawn->extent + drawn->places[byte % drawn->size];
}

static void check_description(const struct drawn *drawn)
{
    tutti_type_info info;
    ptrdiff_t lowest = *drawn->places;
    ptrdiff_t highest = lowest;
    bool is_contiguous = true;
    for (size_t i = 1; i < drawn->size; i++) {
        lowest = drawn->places[i] < lowest ? drawn->places[i] : lowest;
        highest = drawn->places[i] > highest ? drawn->places[i] : highest;
        is_contiguous &= drawn->places[i] == drawn->places[i - 1] + 1;
    }
    assert_int_equal(tutti_type_describe(drawn->type, &info), TUTTI_OK);
    assert_true(info.size == drawn->size && info.extent == drawn->extent);
    assert_true(info.lowest == lowest && info.highest == highest + 1);
    assert_true(is_contiguous || !info.is_contiguous);
}

TEST(any_piece_of_a_view_has_the_bytes_that_the_type_lists)
{
    uint64_t random = 1;
    char *memory = allocate(MEMORY);
    char *base = memory + MEMORY / 2;
    for (size_t i = 0; i < MEMORY; i++)
        memory[i] = (char)next_random(&random);
    struct tt_view view = {0};
    for (int round = 0; round < 3000; round++) {
        struct drawn drawn = draw(&random, 1 + round % 4);
        size_t count = 1 + (size_t)random_below(&random, 100);
        struct tt_element element;
        struct tt_run run;
        assert_int_equal(tt_find_element(drawn.type, &element), TUTTI_OK);
        assert_int_equal(tt_run_of_array(&element, (uintptr_t)base, count, &run), TUTTI_OK);
        assert_true(tt_runs_add(&view.runs, run) == TUTTI_OK && tt_view_open(&view) == TUTTI_OK);
        assert_int_equal(view.runs.size, count * drawn.size);
        if (drawn.size > 0)
            check_description(&drawn);
        for (int piece = 0; piece < 4 && drawn.size > 0; piece++) {
            char packed[5001];
            size_t start = next_random(&random) % view.runs.size;
            size_t bytes = tt_clip(start, next_random(&random) % sizeof packed, view.runs.size);
            packed[bytes] = 'x';
            tt_view_copy(packed, view.start + start, bytes);
            for (size_t i = 0; i < bytes; i++)
                assert_int_equal(packed[i], base[place_of(&drawn, start + i)]);
            assert_int_equal(packed[bytes], 'x');
        }
        discard(drawn);
        tt_runs_clear(&view.runs);
    }
    tt_view_destroy(&view);
    free(memory);
}

/* Bytes that share a place get one value, so the order of writing does not matter. */
TEST(unpacking_writes_those_bytes_and_no_others)
{
    uint64_t random = 2;
    char *memory = allocate(MEMORY);
    char *base = memory + MEMORY / 2;
    for (int round = 0; round < 1000; round++) {
        struct drawn drawn = draw(&random, 1 + round % 4);
        size_t count = 1 + (size_t)random_below(&random, 100);
        size_t bytes = count * drawn.size;
        char *packed = allocate(bytes);
        for (size_t i = 0; i < bytes; i++)
            packed[i] = (char)(1 + (size_t)place_of(&drawn, i) % 101);
        assert_int_equal(tutti_unpack(base, count, drawn.type, packed), TUTTI_OK);
        for (size_t i = 0; i < bytes; i++)
            assert_int_equal(base[place_of(&drawn, i)], packed[i]);
        for (size_t i = 0; i < bytes; i++)
            base[place_of(&drawn, i)] = 0;
        free(packed);
        discard(drawn);
    }
    assert_true(*memory == 0 && memcmp(memory, memory + 1, MEMORY - 1) == 0);
    free(memory);
}

static tutti_type create(tutti_part part, ptrdiff_t extent)
{
    tutti_type type = 0;
    assert_int_equal(tutti_type_create(&part, 1, extent, &type), TUTTI_OK);
    return type;
}

TEST(a_subarray_has_one_run_for_each_dimension_with_gaps)
{
    tutti_type row = create((tutti_part){16, 500, 8, TUTTI_F64}, 8000);
    tutti_type plane = create((tutti_part){0, 1000, 8000, row}, 8000000);
    tutti_type whole = create((tutti_part){0, 1000, 8000000, plane}, 0);
    struct tt_element element;
    assert_int_equal(tt_find_element(whole, &element), TUTTI_OK);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a failed assertion does not return
    const struct tt_run *run = element.derived->runs.list;
    assert_int_equal(element.derived->runs.length, 1);
    assert_true(!run->inner && run->bytes == 4000 && run->count == 1000000);
    assert_true(!tutti_type_free(row) && !tutti_type_free(plane) && !tutti_type_free(whole));
}

static void assert_refused(tutti_part part, const char *words)
{
    assert_int_equal(tutti_type_create(&part, 1, 0, &(tutti_type){0}), TUTTI_ERR_ARGUMENT);
    assert_non_null(strstr(tutti_last_error(), words));
}

TEST(a_bad_type_is_refused_with_its_cause)
{
    assert_refused((tutti_part){0, SIZE_MAX / 4, 8, TUTTI_F64}, "part 0: it overflows");
    assert_refused((tutti_part){0, 3, PTRDIFF_MAX, TUTTI_F64}, "overflows");
    assert_refused((tutti_part){0, 1, 0, 99}, "99 is no type");
    tutti_type type = create((tutti_part){0, 2, 3, TUTTI_U8}, 0);
    for (int depth = 1; depth < TT_DEEPEST_DATATYPE; depth++) {
        tutti_type inner = type;
        type = create((tutti_part){0, 2, 1, inner}, 0);
        assert_int_equal(tutti_type_free(inner), TUTTI_OK);
    }
    assert_refused((tutti_part){0, 2, 1, type}, "more than 24 levels");
    assert_int_equal(tutti_type_free(type), TUTTI_OK);
    assert_refused((tutti_part){0, 1, 0, type}, "is no type");
    assert_int_equal(tutti_type_free(type), TUTTI_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_piece_of_a_view_has_the_bytes_that_the_type_lists),
        cmocka_unit_test(unpacking_writes_those_bytes_and_no_others),
        cmocka_unit_test(a_subarray_has_one_run_for_each_dimension_with_gaps),
        cmocka_unit_test(a_bad_type_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
