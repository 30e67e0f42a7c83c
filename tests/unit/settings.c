#include <locale.h>

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "unit.h"

static struct tt_settings settings;

static tutti_status load_with(const char *name, const char *value)
{
    for (size_t i = 0; i < tt_setting_count; i++)
        unsetenv(tt_setting_table[i].name);
    setenv(name, value, 1);
    return tt_settings_load(&settings);
}

TEST(sizes_read_alike_however_they_are_typed)
{
    static const char *const forms[] = {"65536",   "64k",     "64K",    "64KiB",
                                        " 64 kb ", "64kib\r", "\"64k\""};
    for (size_t i = 0; i < LENGTH(forms); i++) {
        assert_ok(load_with("TUTTI_CHUNK", forms[i]));
        assert_int_equal(settings.forced.chunk, 65536);
    }
}

TEST(what_is_no_size_is_refused)
{
    static const char *const forms[] = {"",    "k",    "-1",        "1.5M",
                                        "64x", "0x10", "16777216T", "99999999999999999999"};
    size_t size = 0;
    for (size_t i = 0; i < LENGTH(forms); i++)
        assert_false(tt_parse_size(forms[i], &size));
}

TEST(transports_keep_their_order)
{
    assert_ok(load_with("TUTTI_TRANSPORTS", " TCP , Shm,tcp"));
    assert_int_equal(settings.transport_count, 2);
    assert_int_equal(settings.transports[0], TT_TRANSPORT_TCP);
    assert_int_equal(settings.transports[1], TT_TRANSPORT_SHM);
    assert_ok(load_with("TUTTI_TRANSPORTS", " "));
    assert_int_equal(settings.transport_count, 3);
}

TEST(nics_are_chosen_or_avoided)
{
    assert_ok(load_with("TUTTI_NICS", "mlx5_0:1, MLX5_2"));
    assert_true(tt_nic_filter_allows(&settings.nics, "mlx5_0", 1));
    assert_false(tt_nic_filter_allows(&settings.nics, "mlx5_0", 2));
    assert_true(tt_nic_filter_allows(&settings.nics, "mlx5_2", 2));
    assert_false(tt_nic_filter_allows(&settings.nics, "mlx5_20", 1));
    assert_ok(load_with("TUTTI_NICS", "^mlx5_0"));
    assert_false(tt_nic_filter_allows(&settings.nics, "mlx5_0", 1));
    assert_true(tt_nic_filter_allows(&settings.nics, "mlx5_1", 1));
}

TEST(a_bad_value_is_quoted_with_its_variable)
{
    static const char *const pairs[][2] = {
        {"TUTTI_TRANSPORTS", "shm,ucx"}, {"TUTTI_NICS", "mlx5_0:x"},      {"TUTTI_NICS", "a,^b"},
        {"TUTTI_TIMEOUT", "-1"},         {"TUTTI_TIMEOUT", "nan"},        {"TUTTI_REPORT", "2"},
        {"TUTTI_ALGORITHM", "fast"},     {"TUTTI_ALGORITHM", "sum:ring"}, {"TUTTI_RADIX", "65"},
        {"TUTTI_CHUNK", "2G"},           {"TUTTI_HIERARCHY", "maybe"},    {"TUTTI_SIMD", "sse"},
    };
    for (size_t i = 0; i < LENGTH(pairs); i++) {
        assert_int_equal(load_with(pairs[i][0], pairs[i][1]), TUTTI_ERR_SETTING);
        assert_message(pairs[i][0]);
        assert_message(pairs[i][1]);
    }
}

TEST(a_misspelt_name_finds_its_setting)
{
    assert_string_equal(tt_settings_nearest("TUTTI_NIC"), "TUTTI_NICS");
    assert_string_equal(tt_settings_nearest("TUTTI_TIME_OUT"), "TUTTI_TIMEOUT");
    assert_string_equal(tt_settings_nearest("TUTTI_report"), "TUTTI_REPORT");
}

static uint64_t fingerprint_with(const char *name, const char *value)
{
    assert_ok(load_with(name, value));
    return tt_settings_fingerprint(&settings);
}

TEST(the_fingerprint_follows_meaning_not_spelling)
{
    assert_true(fingerprint_with("TUTTI_CHUNK", "1M") == fingerprint_with("TUTTI_CHUNK", "1024k"));
    assert_true(fingerprint_with("TUTTI_CHUNK", "1M") != fingerprint_with("TUTTI_CHUNK", "2M"));
    assert_true(fingerprint_with("TUTTI_NICS", "a") == fingerprint_with("TUTTI_NICS", "b"));
}

TEST(tcp_keeps_to_the_interfaces_and_ports_that_are_named)
{
    assert_ok(load_with("TUTTI_TCP_INTERFACES", "ib*, eth1"));
    assert_true(tt_tcp_settings_allow(&settings.tcp, "ib0"));
    assert_false(tt_tcp_settings_allow(&settings.tcp, "eth10"));
    assert_ok(load_with("TUTTI_TCP_INTERFACES", "^docker*"));
    assert_false(tt_tcp_settings_allow(&settings.tcp, "docker0"));
    assert_true(tt_tcp_settings_allow(&settings.tcp, "eth0"));
    assert_ok(load_with("TUTTI_TCP_PORTS", "10000 - 10999"));
    assert_int_equal(settings.tcp.first_port, 10000);
    assert_int_equal(settings.tcp.last_port, 10999);
    static const char *const bad[] = {"10000", "20-10", "0-10", "1-65536", "1-2-3"};
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_int_equal(load_with("TUTTI_TCP_PORTS", bad[i]), TUTTI_ERR_SETTING);
}

/* The C library is the judge of what is UTF-8. */
TEST(a_message_cuts_no_character_in_two)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    static const char *const characters[] = {"\xc3\xa9", "\xe2\x82\xac", "\xf0\x9f\x8e\xbb"};
    for (size_t i = 0; i < 4 * LENGTH(characters); i++) {
        char value[2048] = "";
        tt_append(value, sizeof value, "%.*s", (int)(i % 4), "xxx");
        while (strlen(value) < 2000)
            tt_append(value, sizeof value, "%s", characters[i / 4]);
        assert_int_equal(load_with("TUTTI_RADIX", value), TUTTI_ERR_SETTING);
        assert_int_not_equal(mbstowcs(NULL, tutti_last_error(), 0), (size_t)-1);
        assert_non_null(strstr(tutti_last_error(), characters[i / 4]));
        tt_set_error("%s", value);
        assert_int_not_equal(mbstowcs(NULL, tutti_last_error(), 0), (size_t)-1);
        assert_memory_equal(tutti_last_error(), value, strlen(tutti_last_error()));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_read_alike_however_they_are_typed),
        cmocka_unit_test(what_is_no_size_is_refused),
        cmocka_unit_test(transports_keep_their_order),
        cmocka_unit_test(nics_are_chosen_or_avoided),
        cmocka_unit_test(a_bad_value_is_quoted_with_its_variable),
        cmocka_unit_test(a_misspelt_name_finds_its_setting),
        cmocka_unit_test(the_fingerprint_follows_meaning_not_spelling),
        cmocka_unit_test(tcp_keeps_to_the_interfaces_and_ports_that_are_named),
        cmocka_unit_test(a_message_cuts_no_character_in_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
