/* Copies any part of a datatype's packed form, from or to the memory that it describes. */
#include <string.h>

#include "datatype/datatype.h"

enum {
    /* An element of so few pieces is a record, as a C struct is. A loop over its pieces would be
     * too short to be quick, so the same piece is copied from many records in turn. */
    MOST_IN_RECORD = 16,
    RECORDS_AT_ONCE = 64
};

/* Items of one size, in a row at some stride on each side. */
struct items {
    uintptr_t to;
    size_t to_stride;
    uintptr_t from;
    size_t from_stride;
    size_t count;
};

/* With a constant `word`, each memcpy becomes one load and one store of a register that wide. An
 * item is one word, or two that may overlap. */
TT_FOLDED void copy_words(struct items items, size_t word, size_t bytes)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < items.count; i++) {
        char *to = tt_pointer(items.to + i * items.to_stride);
        const char *from = tt_pointer(items.from + i * items.from_stride);
        memcpy(to, from, word);
        if (bytes != word)
            memcpy(to + bytes - word, from + bytes - word, word);
    }
}

TT_FOLDED void copy_up_to_two_words(struct items items, size_t word, size_t bytes)
{
    if (bytes == word)
        copy_words(items, word, word);
    else
        copy_words(items, word, bytes);
}

static void copy_items(struct items items, size_t bytes)
{
    if (bytes > 128)
        copy_words(items, bytes, bytes);
    else if (bytes >= 64)
        copy_up_to_two_words(items, 64, bytes);
    else if (bytes >= 32)
        copy_up_to_two_words(items, 32, bytes);
    else if (bytes >= 16)
        copy_up_to_two_words(items, 16, bytes);
    else if (bytes >= 8)
        copy_up_to_two_words(items, 8, bytes);
    else if (bytes >= 4)
        copy_up_to_two_words(items, 4, bytes);
    else if (bytes >= 2)
        copy_up_to_two_words(items, 2, bytes);
    else
        copy_words(items, 1, 1);
}

/* Copies `bytes` of each of `count` items, from `memory` and from `part.packed` on. */
static void copy_strided(const struct tt_run *run, uintptr_t memory, struct tt_packing part,
                         size_t count, size_t bytes)
{
    uintptr_t packed = (uintptr_t)part.packed;
    size_t stride = (size_t)run->stride;
    copy_items(part.packs ? (struct items){packed, run->bytes, memory, stride, count}
                          : (struct items){memory, stride, packed, run->bytes, count},
               bytes);
}

static void copy_records(const struct tt_run *run, uintptr_t memory, struct tt_packing part,
                         size_t count)
{
    const struct tt_runs *members = &run->inner->runs;
    char *packed = part.packed;
    for (size_t done = 0; done < count; done += RECORDS_AT_ONCE) {
        part.packed = packed + done * run->bytes;
        for (size_t i = 0; i < members->length; i++) {
            const struct tt_run *member = &members->list[i];
            uintptr_t first = memory + done * (size_t)run->stride + (size_t)member->offset;
            for (size_t piece = 0; piece < member->count; piece++) {
                copy_strided(run, first + piece * (size_t)member->stride, part,
                             tt_min(RECORDS_AT_ONCE, count - done), member->bytes);
                part.packed += member->bytes;
            }
        }
    }
}

/* Here the part's start counts from the run's. */
static void copy_run(const struct tt_run *run, uintptr_t base, struct tt_packing part)
{
    size_t item = part.start < run->bytes ? 0 : part.start / run->bytes;
    size_t left = part.bytes;
    part.start -= item * run->bytes;
    while (left > 0) {
        uintptr_t memory = base + (size_t)run->offset + item * (size_t)run->stride;
        bool has_whole_items = part.start == 0 && left >= run->bytes;
        size_t count = 1;
        part.bytes = tt_min(left, run->bytes - part.start);
        if (has_whole_items && left > run->bytes &&
            (!run->inner || run->inner->pieces <= MOST_IN_RECORD))
            count = left / run->bytes;
        if (!run->inner)
            copy_strided(run, memory + part.start, part, count, part.bytes);
        else if (count > 1)
            copy_records(run, memory, part, count);
        else
            tt_runs_copy(&run->inner->runs, memory, part);
        item += count;
        left -= count * part.bytes;
        part.packed += count * part.bytes;
        part.start = 0;
    }
}

static const struct tt_run *run_that_holds(const struct tt_runs *runs, size_t byte)
{
    size_t low = 0;
    for (size_t high = byte == 0 ? 1 : runs->length; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (runs->list[middle].start <= byte)
            low = middle;
        else
            high = middle;
    }
    return &runs->list[low];
}

void tt_runs_copy(const struct tt_runs *runs, uintptr_t base, struct tt_packing part)
{
    if (part.bytes == 0)
        return;
    for (const struct tt_run *run = run_that_holds(runs, part.start); part.bytes > 0; run++) {
        size_t skipped = part.start - run->start;
        size_t bytes = tt_min(part.bytes, run->count * run->bytes - skipped);
        copy_run(run, base, (struct tt_packing){part.packed, skipped, bytes, part.packs});
        part.packed += bytes;
        part.start += bytes;
        part.bytes -= bytes;
    }
}
