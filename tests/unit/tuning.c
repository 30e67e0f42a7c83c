/* Tuning files, as people and their editors write them. */
#include "plan/model.h"
#include "unit.h"

static struct tt_model model;

static tutti_status load_bytes(const char *text, size_t bytes)
{
    FILE *file = tmpfile();
    assert_int_equal(fwrite(text, 1, bytes, file), bytes);
    fflush(file);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    model = tt_model_default();
    tutti_status status = tt_model_load(&model, path);
    fclose(file);
    return status;
}

static tutti_status load(const char *text)
{
    return load_bytes(text, strlen(text));
}

TEST(figures_replace_the_defaults_in_their_units)
{
    assert_ok(load("format = 1\ntcp_latency_us = 25\ntcp_gb_s = 0.5\n"));
    assert_true(model.links[TT_TRANSPORT_TCP].latency == 25 * 1e-6);
    assert_true(model.links[TT_TRANSPORT_TCP].per_byte == 2e-9);
    assert_true(model.copy_per_byte == tt_model_default().copy_per_byte);
}

TEST(a_file_loads_alike_however_it_was_saved)
{
    static const char *const forms[] = {
        "format = 1\ncopy_gb_s = 2.5\n",
        "\xef\xbb\xbf# caf\xc3\xa9\r\nformat = 1\r\n\r\ncopy_gb_s = 2.5\r\n",
        "format=\u00a01\rCOPY-GB-S\t=\t2.50 # by hand",
        "  copy_gb_s = 25e-1  \n#format = 9\nFormat = 1\n\n\n",
        "format = \"1\"\ncopy_gb_s = '2.5' # quoted\n",
        "\"format\" = 1\ncopy_gb_s = \xe2\x80\x9c 2.5\xe2\x80\x9d\n",
    };
    struct tt_model expected = tt_model_default();
    expected.copy_per_byte = 1e-9 / 2.5;
    for (size_t i = 0; i < LENGTH(forms); i++) {
        assert_ok(load(forms[i]));
        assert_true(tt_model_fingerprint(&model) == tt_model_fingerprint(&expected));
    }
}

TEST(a_bad_line_is_refused_by_its_number_and_changes_nothing)
{
    static const char *const cases[][2] = {
        {"copy_gb_s = 2,5", "\"2,5\""},
        {"copy_gb_s = 0", "from 0.000001"},
        {"copy_gb_s = nan", "must be a number"},
        {"copy_gb_s = 3 GB/s", "must be a number"},
        {"copy_gb_s =", "must be a number"},
        {"copy_gb_s: 3", "NAME = NUMBER"},
        {"copy_gbs = 3", "did you mean copy_gb_s"},
        {"node_step_us = 2", "already set on line 2"},
        {"format = 2", "from a later Tutti"},
    };
    struct tt_model untouched = tt_model_default();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "format = 1\r\nnode_step_us = 1\r\n%s\r\n", cases[i][0]);
        assert_int_equal(load(text), TUTTI_ERR_SETTING);
        assert_message(", line 3: ");
        assert_message(cases[i][1]);
        assert_true(tt_model_fingerprint(&model) == tt_model_fingerprint(&untouched));
    }
}

TEST(what_is_no_tuning_file_is_refused)
{
    static const char utf16[] = "\xff\xfe#\0 \0\n\0";
    assert_int_equal(load_bytes(utf16, sizeof utf16 - 1), TUTTI_ERR_SETTING);
    assert_message("line 1: this is not plain text");
    assert_int_equal(load(""), TUTTI_ERR_SETTING);
    assert_message("without \"format = 1\"");
    assert_int_equal(tt_model_load(&model, "/dev/zero"), TUTTI_ERR_SETTING);
    assert_message("larger than");
    assert_int_equal(tt_model_load(&model, "/"), TUTTI_ERR_SETTING);
    assert_message("Is a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_replace_the_defaults_in_their_units),
        cmocka_unit_test(a_file_loads_alike_however_it_was_saved),
        cmocka_unit_test(a_bad_line_is_refused_by_its_number_and_changes_nothing),
        cmocka_unit_test(what_is_no_tuning_file_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
