/* One key in torchrun's TCPStore, which says where rank 0 listens. PyTorch has no C library for
 * that store. A query is a byte and its arguments, and a string is its length in 8 bytes and its
 * characters. */
#include <string.h>

#include "boot/master/protocol.h"

#define KEY "/tutti/master"

enum query {
    VALIDATE = 0,
    SET = 1,
    GET = 3,
    CHECK = 5,
};

enum {
    VALIDATION_NUMBER = 0x3C85F7CE,
    KEYS_ARE_THERE = 0,
};

struct message {
    size_t length;
    char bytes[64];
};

static void add(struct message *message, const void *data, size_t bytes)
{
    memcpy(message->bytes + message->length, data, bytes);
    message->length += bytes;
}

static void add_string(struct message *message, const void *data, uint64_t bytes)
{
    add(message, &bytes, sizeof bytes);
    add(message, data, bytes);
}

tutti_status tt_store_greet(const struct tt_line *line)
{
    struct message message = {1, {VALIDATE}};
    add(&message, &(uint32_t){VALIDATION_NUMBER}, sizeof(uint32_t));
    return tt_line_write(line, message.bytes, message.length);
}

static tutti_status check_for_key(const struct tt_line *line)
{
    struct message message = {1, {CHECK}};
    add(&message, &(uint64_t){1}, sizeof(uint64_t));
    add_string(&message, KEY, strlen(KEY));
    TT_TRY(tt_line_write(line, message.bytes, message.length));
    uint8_t answer = 0;
    TT_TRY(tt_line_read(line, &answer, sizeof answer));
    if (answer != KEYS_ARE_THERE)
        return TT_FAIL(TUTTI_ERR_PEER, "it has not told torchrun's store of its port");
    return TUTTI_OK;
}

/* A SET has no answer, so a CHECK follows to show that the store has taken it. */
tutti_status tt_store_post(const struct tt_line *line, const struct tt_master_place *place)
{
    struct message message = {1, {SET}};
    add_string(&message, KEY, strlen(KEY));
    add_string(&message, place, sizeof *place);
    TT_TRY(tt_line_write(line, message.bytes, message.length));
    return check_for_key(line);
}

tutti_status tt_store_look_up(const struct tt_line *line, struct tt_master_place *place)
{
    TT_TRY(check_for_key(line));
    struct message message = {1, {GET}};
    add_string(&message, KEY, strlen(KEY));
    TT_TRY(tt_line_write(line, message.bytes, message.length));
    uint64_t bytes = 0;
    TT_TRY(tt_line_read(line, &bytes, sizeof bytes));
    if (bytes != sizeof *place)
        return TT_FAIL(TUTTI_ERR_PEER, "torchrun's store has another release's entry for it");
    return tt_line_read(line, place, sizeof *place);
}
