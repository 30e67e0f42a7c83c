/* Each way to copy takes its own paths by length, alignment, and where the target lies in its page
 * beside the source. */
#include "mem/copy.h"
#include "unit.h"

enum {
    PAGE = 4096,
    ROOM = 5 * PAGE,
    UNTOUCHED = 0xff
};

typedef void copy_fn(char *to, const char *from, size_t bytes);

static void check_one(copy_fn *copy, size_t to_at, size_t from_at, size_t bytes)
{
    static _Alignas(PAGE) unsigned char source[ROOM];
    static _Alignas(PAGE) unsigned char target[ROOM];
    for (size_t i = 0; i < ROOM; i++) {
        source[i] = (unsigned char)(i % 251);
        target[i] = UNTOUCHED;
    }
    copy((char *)target + to_at, (const char *)source + from_at, bytes);
    tt_streaming_fence();
    for (size_t i = 0; i < ROOM; i++) {
        bool is_inside = i >= to_at && i < to_at + bytes;
        if (target[i] != (is_inside ? (i - to_at + from_at) % 251 : UNTOUCHED))
            fail_msg("byte %zu, with %zu bytes from %zu to %zu", i, bytes, from_at, to_at);
    }
}

TEST(copies_move_their_bytes_and_no_others)
{
    copy_fn *const copies[] = {tt_stream_copy, tt_far_copy, tt_long_copy, tt_swap_copy};
    static const size_t offsets[] = {0, 1, 16, 64, 65, 2048, 4064, 4095};
    static const size_t lengths[] = {0, 1, 63, 64, 65, 1000, 2048, 2049, 4096, 3 * PAGE + 7};
    for (size_t way = 0; way < LENGTH(copies); way++)
        for (size_t to = 0; to < LENGTH(offsets); to++)
            for (size_t from = 0; from < LENGTH(offsets); from++)
                for (size_t length = 0; length < LENGTH(lengths); length++)
                    check_one(copies[way], offsets[to], offsets[from], lengths[length]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(copies_move_their_bytes_and_no_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
