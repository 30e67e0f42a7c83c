/* A kernel's frame: which bytes are a thread's, and their loads and stores. */
#include <stdlib.h>

#include "gpu/cuda/ptx.h"

static struct tt_term argument(struct tt_ptx *ptx, int index)
{
    return TT_PTX(ptx, "ld.param", "u64", tt_term("[arguments+%d]", 8 * index));
}

/* Returns the offset of this thread's bytes. Threads past the last have returned by then. */
static struct tt_term write_entry(struct tt_ptx *ptx)
{
    const struct tt_kernel_task *task = &ptx->shape->task;
    fprintf(ptx->text,
            ".version 6.0\n.target sm_50\n.address_size 64\n"
            ".visible .entry " TT_KERNEL_NAME "(.param .align 8 .b8 arguments[%d])\n{\n",
            8 * (2 + task->sources));
    struct tt_term block = TT_PTX(ptx, "cvt", "u64.u32", tt_term("%%ctaid.x"));
    struct tt_term in_block = TT_PTX(ptx, "cvt", "u64.u32", tt_term("%%tid.x"));
    struct tt_term first = TT_PTX(ptx, "mul.lo", "u64", block, tt_term("%d", TT_KERNEL_THREADS));
    struct tt_term thread = TT_PTX(ptx, "add", "u64", first, in_block);
    struct tt_term is_spare = TT_PTX(ptx, "setp.ge", "u64", thread, argument(ptx, 0));
    fprintf(ptx->text, "@%s ret;\n", is_spare.text);
    return TT_PTX(ptx, "mul.lo", "u64", thread, tt_term("%d", ptx->shape->span));
}

static struct tt_term address_in(struct tt_ptx *ptx, int operand, struct tt_term offset)
{
    struct tt_term start = TT_PTX(ptx, "cvta.to.global", "u64", argument(ptx, 1 + operand));
    return TT_PTX(ptx, "add", "u64", start, offset);
}

static struct tt_words load(struct tt_ptx *ptx, struct tt_term address)
{
    int access = ptx->shape->access;
    struct tt_words words = {0};
    struct tt_term *word = words.word;
    if (access == TT_KERNEL_VECTOR) {
        for (size_t i = 0; i < TT_LENGTH(words.word); i++)
            word[i] = tt_ptx_register(ptx, "b32");
        fprintf(ptx->text, "ld.global.v4.b32 {%s, %s, %s, %s}, [%s+0];\n", word[0].text,
                word[1].text, word[2].text, word[3].text, address.text);
        return words;
    }
    for (int at = 0; at < ptx->shape->span; at += access)
        tt_ptx_put_in(ptx, &words, at, access,
                      TT_PTX(ptx, "ld.global", tt_term("u%d", 8 * access).text,
                             tt_term("[%s+%d]", address.text, at)));
    return words;
}

static void store(struct tt_ptx *ptx, struct tt_term address, const struct tt_words *words)
{
    int access = ptx->shape->access;
    const struct tt_term *word = words->word;
    if (access == TT_KERNEL_VECTOR) {
        fprintf(ptx->text, "st.global.v4.b32 [%s+0], {%s, %s, %s, %s};\n", address.text,
                word[0].text, word[1].text, word[2].text, word[3].text);
        return;
    }
    for (int at = 0; at < ptx->shape->span; at += access) {
        struct tt_term part = tt_ptx_take_out(ptx, words, at, access, false);
        fprintf(ptx->text, "st.global.u%d [%s+%d], %s;\n", 8 * access, address.text, at, part.text);
    }
}

char *tt_kernel_write(const struct tt_kernel_shape *shape)
{
    const struct tt_kernel_task *task = &shape->task;
    char *text = NULL;
    size_t length = 0;
    struct tt_ptx ptx = {open_memstream(&text, &length), .shape = shape};
    if (!ptx.text)
        return NULL;
    struct tt_term offset = write_entry(&ptx);
    struct tt_words sources[TT_KERNEL_OPERANDS];
    struct tt_words result = {0};
    for (int i = 0; i < task->sources; i++)
        sources[i] = load(&ptx, address_in(&ptx, i, offset));
    for (int at = 0; at < shape->span; at += (int)tt_type_size(task->type))
        tt_ptx_reduce_element(&ptx, sources, at, &result);
    store(&ptx, address_in(&ptx, task->sources, offset), &result);
    fputs("ret;\n}\n", ptx.text);
    bool has_failed = ferror(ptx.text);
    if (fclose(ptx.text) == 0 && !has_failed)
        return text;
    free(text);
    return NULL;
}
