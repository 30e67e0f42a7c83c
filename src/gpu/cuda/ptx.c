#include "gpu/cuda/ptx.h"

#include <stdarg.h>
#include <string.h>

struct tt_term tt_term(const char *format, ...)
{
    struct tt_term term;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(term.text, sizeof term.text, format, arguments);
    va_end(arguments);
    return term;
}

struct tt_term tt_ptx_register(struct tt_ptx *ptx, const char *type)
{
    struct tt_term name = tt_term("%%v%d", ptx->registers++);
    bool is_long = strncmp(type + 1, "64", 2) == 0;
    const char *kind = strcmp(type, "pred") == 0 ? "pred" : is_long ? "b64" : "b32";
    fprintf(ptx->text, ".reg .%s %s;\n", kind, name.text);
    return name;
}

struct tt_term tt_ptx_compute(struct tt_ptx *ptx, const char *opcode, const char *type,
                              const struct tt_term *operands)
{
    struct tt_term result = tt_ptx_register(ptx, strncmp(opcode, "setp", 4) == 0 ? "pred" : type);
    fprintf(ptx->text, "%s.%s %s", opcode, type, result.text);
    for (; *operands->text; operands++)
        fprintf(ptx->text, ", %s", operands->text);
    fputs(";\n", ptx->text);
    return result;
}

struct tt_term tt_ptx_take_out(struct tt_ptx *ptx, const struct tt_words *words, int offset,
                               int bytes, bool is_signed)
{
    const struct tt_term *word = &words->word[offset / 4];
    if (bytes == 8)
        return TT_PTX(ptx, "mov", "b64", tt_term("{%s, %s}", word[0].text, word[1].text));
    if (bytes == 4)
        return *word;
    return TT_PTX(ptx, "bfe", is_signed ? "s32" : "u32", *word, tt_term("%d", offset % 4 * 8),
                  tt_term("%d", bytes * 8));
}

void tt_ptx_put_in(struct tt_ptx *ptx, struct tt_words *words, int offset, int bytes,
                   struct tt_term number)
{
    struct tt_term *word = &words->word[offset / 4];
    if (bytes == 8) {
        word[0] = TT_PTX(ptx, "cvt", "u32.u64", number);
        word[1] = TT_PTX(ptx, "cvt", "u32.u64", TT_PTX(ptx, "shr", "u64", number, tt_term("32")));
    } else if (offset % 4 == 0) {
        *word = number;
    } else {
        *word = TT_PTX(ptx, "bfi", "b32", number, *word, tt_term("%d", offset % 4 * 8),
                       tt_term("%d", bytes * 8));
    }
}
