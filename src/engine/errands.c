/* Accesses that a CPU makes: in memory that it reaches, or for a rank that asks by letter. */
#include <string.h>

#include "engine/window.h"

/* It starts each letter. What is put, and the answer's result, follow. */
struct heading {
    uint32_t kind; /* enum tt_access_kind */
    uint16_t errand;
    uint16_t is_answer;
    uint64_t offset;
    uint64_t bytes;
    uint64_t operand;
    uint64_t desired;
};

struct letter {
    struct heading heading;
    char data[TT_LETTER_MAX - sizeof(struct heading)];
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

static void post(const struct tt_window *window, int peer, struct letter *letter, size_t data_bytes)
{
    tt_net_post(window->context->engine->net,
                &(struct tt_letter){peer,
                                    {window->context_id, .tag = window->serial},
                                    {letter, sizeof letter->heading + data_bytes}});
}

size_t tt_errand_send(struct tt_window *window, const struct tt_access *access)
{
    uint16_t errand = 0;
    while (errand < TT_MAX_ERRANDS && window->errands[errand].is_open)
        errand++;
    if (errand == TT_MAX_ERRANDS)
        return 0;
    struct letter letter;
    size_t bytes = tt_min(access->bytes, sizeof letter.data);
    bool is_put = access->kind == TT_PUT;
    letter.heading = (struct heading){access->kind, errand,          false,          access->offset,
                                      bytes,        access->operand, access->desired};
    if (is_put)
        memcpy(letter.data, access->data, bytes);
    window->errands[errand] =
        (struct tt_errand){true, access->peer, {is_put ? NULL : access->data, bytes}};
    window->tracker.pending++;
    post(window, access->peer, &letter, is_put ? bytes : 0);
    return bytes;
}

static void take_answer(struct tt_window *window, int peer, const struct heading *heading,
                        struct iovec data)
{
    struct tt_errand *errand = &window->errands[heading->errand % TT_MAX_ERRANDS];
    if (!errand->is_open || errand->peer != peer)
        return;
    if (errand->result.iov_base && !window->tracker.is_abandoned)
        memcpy(errand->result.iov_base, data.iov_base,
               tt_min(data.iov_len, errand->result.iov_len));
    errand->is_open = false;
    window->tracker.pending--;
}

static void run_errand(const struct tt_window *window, int peer, const struct heading *heading,
                       struct iovec data)
{
    struct letter answer;
    bool is_put = heading->kind == TT_PUT;
    bool is_word = heading->bytes == sizeof(uint64_t) && heading->offset % sizeof(uint64_t) == 0;
    if (heading->kind > TT_COMPARE_SWAP || (heading->kind >= TT_FETCH_ADD && !is_word) ||
        heading->bytes > (is_put ? data.iov_len : sizeof answer.data) ||
        heading->offset > window->bytes || heading->bytes > window->bytes - heading->offset)
        return;
    tt_access_in_memory(&(struct tt_access){(enum tt_access_kind)heading->kind, peer,
                                            heading->offset, is_put ? data.iov_base : answer.data,
                                            heading->bytes, heading->operand, heading->desired},
                        window->own);
    answer.heading = (struct heading){.errand = heading->errand, .is_answer = true};
    post(window, peer, &answer, is_put ? 0 : heading->bytes);
}

static void read_letter(const struct tt_letter *letter, void *reader)
{
    struct tt_engine *engine = reader;
    struct heading heading;
    if (letter->data.iov_len < sizeof heading)
        return;
    memcpy(&heading, letter->data.iov_base, sizeof heading);
    struct iovec data = {(char *)letter->data.iov_base + sizeof heading,
                         letter->data.iov_len - sizeof heading};
    TT_FOR_EACH (at, &engine->windows) {
        struct tt_window *window = TT_CONTAINER(at, struct tt_window, link);
        if (!window->context || window->context_id != letter->envelope.context ||
            window->serial != letter->envelope.tag)
            continue;
        if (heading.is_answer)
            take_answer(window, letter->peer, &heading, data);
        else
            run_errand(window, letter->peer, &heading, data);
    }
}

bool tt_errands_serve(struct tt_engine *engine)
{
    return tt_net_read_letters(engine->net, read_letter, engine);
}
