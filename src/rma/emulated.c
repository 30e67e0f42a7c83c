/* Accesses that a CPU makes: in memory that it reaches, or for a rank that asks by active message.
 */
#include <string.h>

#include "rma/window.h"

/* The data that is put follows this header, and so does the result in an answer. */
struct header {
    uint32_t kind; /* enum tt_access_kind */
    uint16_t asked;
    uint16_t is_answer;
    uint64_t offset;
    uint64_t bytes;
    uint64_t operand;
    uint64_t desired;
};

struct message {
    struct header header;
    char data[TT_ACTIVE_MESSAGE_MAX - sizeof(struct header)];
};

void tt_access_in_memory(const struct tt_access *access, char *window)
{
    char *place = window + access->offset;
    uint64_t old = access->operand;
    switch (access->kind) {
    case TT_PUT:
        memmove(place, access->data, access->bytes);
        return;
    case TT_GET:
        memmove(access->data, place, access->bytes);
        return;
    case TT_FETCH_ADD:
        old = atomic_fetch_add((_Atomic uint64_t *)(void *)place, access->operand);
        break;
    case TT_COMPARE_SWAP:
        atomic_compare_exchange_strong((_Atomic uint64_t *)(void *)place, &old, access->desired);
        break;
    }
    if (access->data)
        memcpy(access->data, &old, sizeof old);
}

static void post(const struct tt_window *window, int peer, struct message *message,
                 size_t data_bytes)
{
    tt_net_send_active(window->context->engine->net,
                       &(struct tt_active_message){peer,
                                                   {window->context_id, .tag = window->serial},
                                                   {message, sizeof message->header + data_bytes}});
}

size_t tt_emulate_access(struct tt_window *window, const struct tt_access *access)
{
    uint16_t asked = 0;
    while (asked < TT_MOST_EMULATED && window->emulated[asked].is_open)
        asked++;
    if (asked == TT_MOST_EMULATED)
        return 0;
    struct message message;
    size_t bytes = tt_min(access->bytes, sizeof message.data);
    bool is_put = access->kind == TT_PUT;
    message.header = (struct header){access->kind, asked,           false,          access->offset,
                                     bytes,        access->operand, access->desired};
    if (is_put)
        memcpy(message.data, access->data, bytes);
    window->emulated[asked] =
        (struct tt_emulated_access){true, access->peer, {is_put ? NULL : access->data, bytes}};
    window->tracker.pending++;
    post(window, access->peer, &message, is_put ? bytes : 0);
    return bytes;
}

static void take_answer(struct tt_window *window, int peer, const struct header *header,
                        struct iovec data)
{
    struct tt_emulated_access *asked = &window->emulated[header->asked % TT_MOST_EMULATED];
    if (!asked->is_open || asked->peer != peer)
        return;
    if (asked->result.iov_base && !window->tracker.is_abandoned)
        memcpy(asked->result.iov_base, data.iov_base, tt_min(data.iov_len, asked->result.iov_len));
    asked->is_open = false;
    window->tracker.pending--;
}

static void serve(const struct tt_window *window, int peer, const struct header *header,
                  struct iovec data)
{
    struct message answer;
    bool is_put = header->kind == TT_PUT;
    bool is_word = header->bytes == sizeof(uint64_t) && header->offset % sizeof(uint64_t) == 0;
    if (header->kind > TT_COMPARE_SWAP || (header->kind >= TT_FETCH_ADD && !is_word) ||
        header->bytes > (is_put ? data.iov_len : sizeof answer.data) ||
        header->offset > window->bytes || header->bytes > window->bytes - header->offset)
        return;
    tt_access_in_memory(&(struct tt_access){(enum tt_access_kind)header->kind, peer, header->offset,
                                            is_put ? data.iov_base : answer.data, header->bytes,
                                            header->operand, header->desired},
                        window->own);
    answer.header = (struct header){.asked = header->asked, .is_answer = true};
    post(window, peer, &answer, is_put ? 0 : header->bytes);
}

void tt_emulated_handle(const struct tt_active_message *message, void *windows)
{
    struct header header;
    if (message->data.iov_len < sizeof header)
        return;
    memcpy(&header, message->data.iov_base, sizeof header);
    struct iovec data = {(char *)message->data.iov_base + sizeof header,
                         message->data.iov_len - sizeof header};
    TT_FOR_EACH (at, (struct tt_link *)windows) {
        struct tt_window *window = TT_CONTAINER(at, struct tt_window, link);
        if (!window->context || window->context_id != message->envelope.context ||
            window->serial != message->envelope.tag)
            continue;
        if (header.is_answer)
            take_answer(window, message->peer, &header, data);
        else
            serve(window, message->peer, &header, data);
    }
}
