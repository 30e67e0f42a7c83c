/* The ops of reduce/kernels.c and the tree of reduce/reduce.c, in PTX. Every float instruction
 * names its rounding, which keeps the compiler from fusing it with another. */
#include "gpu/cuda/ptx.h"
#include "reduce/reduce.h"

/* A form says in which registers, and by which instructions, a type is computed. */
struct form {
    const char *type;
    int bytes; /* of a number */
    enum {
        PLAIN,
        HALF,
        COMPLEX,
        LOCATED, /* a number and an index */
    } kind;
};

static const struct form forms[TT_TYPES] = {
    [TUTTI_I8] = {"s32", 1, PLAIN},
    [TUTTI_U8] = {"u32", 1, PLAIN},
    [TUTTI_I16] = {"s32", 2, PLAIN},
    [TUTTI_U16] = {"u32", 2, PLAIN},
    [TUTTI_I32] = {"s32", 4, PLAIN},
    [TUTTI_U32] = {"u32", 4, PLAIN},
    [TUTTI_I64] = {"s64", 8, PLAIN},
    [TUTTI_U64] = {"u64", 8, PLAIN},
    [TUTTI_F16] = {"f32", 2, HALF},
    [TUTTI_BF16] = {"f32", 2, HALF},
    [TUTTI_F32] = {"f32", 4, PLAIN},
    [TUTTI_F64] = {"f64", 8, PLAIN},
    [TUTTI_COMPLEX_F32] = {"f32", 4, COMPLEX},
    [TUTTI_COMPLEX_F64] = {"f64", 8, COMPLEX},
    [TUTTI_I16_INT] = {"s32", 2, LOCATED},
    [TUTTI_I32_INT] = {"s32", 4, LOCATED},
    [TUTTI_I64_INT] = {"s64", 8, LOCATED},
    [TUTTI_F32_INT] = {"f32", 4, LOCATED},
    [TUTTI_F64_INT] = {"f64", 8, LOCATED},
    [TUTTI_BOOL] = {"u32", 1, PLAIN},
};

struct element {
    struct tt_ptx *ptx;
    const struct tt_kernel_task *task;
    const struct form *form;
    const struct tt_words *sources;
    int offset;
    int unit;
    bool is_real;
    bool selects; /* the result is one of the operands */
    const char *bits;
};

struct value {
    struct tt_term number;
    struct tt_term imaginary;
    struct tt_words stored; /* if the op selects: the operand's bytes, from the first word on */
};

/* Writes one instruction in the type that the element is computed in. */
#define COMPUTE(at, opcode, ...) TT_PTX((at)->ptx, opcode, (at)->form->type, __VA_ARGS__)

static struct tt_term is_nan(const struct element *at, struct tt_term number)
{
    return COMPUTE(at, "setp.nan", number, number);
}

static struct tt_term widen(const struct element *at, struct tt_term half)
{
    if (at->task->type == TUTTI_F16)
        return TT_PTX(at->ptx, "cvt", "f32.f16", half);
    return TT_PTX(at->ptx, "shl", "b32", half, tt_term("16"));
}

static struct tt_term round_to_bf16(struct tt_ptx *ptx, struct tt_term wide)
{
    struct tt_term is_odd = TT_PTX(ptx, "bfe", "u32", wide, tt_term("16"), tt_term("1"));
    struct tt_term bias = TT_PTX(ptx, "add", "u32", is_odd, tt_term("0x7fff"));
    return TT_PTX(ptx, "shr", "u32", TT_PTX(ptx, "add", "u32", wide, bias), tt_term("16"));
}

/* Converts a result to its stored type. Any NaN becomes the one that TUTTI_REPRODUCIBLE gives. */
static struct tt_term narrow(const struct element *at, struct tt_term number)
{
    struct tt_term stored = number;
    const char *nan = at->form->bytes == 8 ? "0x7ff8000000000000" : "0x7fc00000";
    if (at->task->type == TUTTI_F16) {
        stored = TT_PTX(at->ptx, "cvt.rn", "f16.f32", number);
        nan = "0x7e00";
    } else if (at->task->type == TUTTI_BF16) {
        stored = round_to_bf16(at->ptx, number);
        nan = "0x7fc0";
    }
    return TT_PTX(at->ptx, "selp", at->bits, tt_term("%s", nan), stored, is_nan(at, number));
}

static struct value read_source(const struct element *at, int source)
{
    const struct tt_words *words = &at->sources[source];
    int bytes = at->form->bytes;
    struct value value = {
        .number = tt_ptx_take_out(at->ptx, words, at->offset, bytes, *at->form->type == 's')};
    for (int i = 0; i < at->unit / 4; i++)
        value.stored.word[i] = words->word[at->offset / 4 + i];
    if (at->form->kind == COMPLEX)
        value.imaginary = tt_ptx_take_out(at->ptx, words, at->offset + bytes, bytes, false);
    if (at->form->kind == HALF) {
        value.stored.word[0] = value.number;
        value.number = widen(at, value.number);
    }
    return value;
}

static struct tt_term combine_integers(const struct element *at, struct tt_term a, struct tt_term b)
{
    static const char *const opcodes[TT_OPS] = {
        [TUTTI_SUM] = "add",  [TUTTI_AVG] = "add",  [TUTTI_PROD] = "mul.lo", [TUTTI_MIN] = "min",
        [TUTTI_MAX] = "max",  [TUTTI_LAND] = "and", [TUTTI_LOR] = "or",      [TUTTI_LXOR] = "xor",
        [TUTTI_BAND] = "and", [TUTTI_BOR] = "or",   [TUTTI_BXOR] = "xor"};
    tutti_op op = at->task->op;
    if (at->task->type == TUTTI_BOOL && op < TUTTI_LAND)
        op = op == TUTTI_SUM || op == TUTTI_MAX ? TUTTI_LOR : TUTTI_LAND;
    struct tt_term zero = tt_term("0");
    if (op >= TUTTI_BAND)
        return TT_PTX(at->ptx, opcodes[op], at->bits, a, b);
    if (op < TUTTI_LAND)
        return COMPUTE(at, opcodes[op], a, b);
    struct tt_term truth = TT_PTX(at->ptx, opcodes[op], "pred", COMPUTE(at, "setp.ne", a, zero),
                                  COMPUTE(at, "setp.ne", b, zero));
    return TT_PTX(at->ptx, "selp", at->bits, tt_term("1"), zero, truth);
}

static struct value combine_reals(const struct element *at, const struct value *a,
                                  const struct value *b)
{
    bool multiplies = at->task->op == TUTTI_PROD;
    struct value result = {.number =
                               COMPUTE(at, multiplies ? "mul.rn" : "add.rn", a->number, b->number)};
    if (at->form->kind == COMPLEX && !multiplies)
        result.imaginary = COMPUTE(at, "add.rn", a->imaginary, b->imaginary);
    if (at->form->kind == COMPLEX && multiplies) {
        result.number =
            COMPUTE(at, "sub.rn", result.number, COMPUTE(at, "mul.rn", a->imaginary, b->imaginary));
        result.imaginary = COMPUTE(at, "add.rn", COMPUTE(at, "mul.rn", a->number, b->imaginary),
                                   COMPUTE(at, "mul.rn", a->imaginary, b->number));
    }
    return result;
}

/* A NaN beats any number. Between two, `a` wins unless an index is to decide. */
static struct tt_term beats(const struct element *at, struct tt_term a, struct tt_term b)
{
    bool is_least = at->task->op == TUTTI_MIN || at->task->op == TUTTI_MINLOC;
    struct tt_term wins = COMPUTE(at, is_least ? "setp.lt" : "setp.gt", a, b);
    if (!at->is_real)
        return wins;
    struct tt_term wins_as_nan = is_nan(at, a);
    if (at->form->kind == LOCATED)
        wins_as_nan = TT_PTX(at->ptx, "and", "pred", wins_as_nan, COMPUTE(at, "setp.num", b, b));
    return TT_PTX(at->ptx, "or", "pred", wins, wins_as_nan);
}

static struct value select_winner(const struct element *at, const struct value *a,
                                  const struct value *b)
{
    struct tt_ptx *ptx = at->ptx;
    struct tt_term a_wins = beats(at, a->number, b->number);
    if (at->form->kind == LOCATED) {
        int index = at->unit / 8;
        struct tt_term holds = TT_PTX(ptx, "not", "pred", beats(at, b->number, a->number));
        struct tt_term is_first =
            TT_PTX(ptx, "setp.le", "s32", a->stored.word[index], b->stored.word[index]);
        a_wins = TT_PTX(ptx, "or", "pred", a_wins, TT_PTX(ptx, "and", "pred", holds, is_first));
    }
    struct value winner = {.number = TT_PTX(ptx, "selp", at->bits, a->number, b->number, a_wins)};
    for (int i = 0; 4 * i < at->unit; i++)
        winner.stored.word[i] =
            TT_PTX(ptx, "selp", "b32", a->stored.word[i], b->stored.word[i], a_wins);
    return winner;
}

static struct value reduce_subtree(const struct element *at, int first, int count)
{
    if (count == 1)
        return read_source(at, first);
    int split = tt_left_subtree(count);
    struct value a = reduce_subtree(at, first, split);
    struct value b = reduce_subtree(at, first + split, count - split);
    if (at->selects)
        return select_winner(at, &a, &b);
    if (!at->is_real)
        return (struct value){.number = combine_integers(at, a.number, b.number)};
    struct value result = combine_reals(at, &a, &b);
    if (at->task->rounds_each_pair && count < at->task->sources)
        result.number = widen(at, narrow(at, result.number));
    return result;
}

static struct tt_term divide(const struct element *at, struct tt_term sum)
{
    struct tt_term divisor = tt_term("%d", at->task->divisor);
    if (at->is_real)
        return COMPUTE(at, "div.rn", sum, tt_term("%d.0", at->task->divisor));
    /* A short sum wraps before it is divided. */
    if (at->form->bytes < 4)
        sum = COMPUTE(at, "bfe", sum, tt_term("0"), tt_term("%d", 8 * at->form->bytes));
    return COMPUTE(at, "div", sum, divisor);
}

static void write_number(const struct element *at, struct tt_term number, int offset,
                         struct tt_words *result)
{
    if (at->task->divisor > 1)
        number = divide(at, number);
    tt_ptx_put_in(at->ptx, result, offset, at->form->bytes,
                  at->is_real ? narrow(at, number) : number);
}

static void write_winner(const struct element *at, struct value *winner, struct tt_words *result)
{
    struct tt_term *word = winner->stored.word;
    /* On the host, a half's way through f32 makes a NaN quiet. */
    if (at->form->kind == HALF) {
        struct tt_term quiet = TT_PTX(at->ptx, "or", "b32", *word,
                                      tt_term("%d", at->task->type == TUTTI_F16 ? 0x200 : 0x40));
        *word = TT_PTX(at->ptx, "selp", "b32", quiet, *word, is_nan(at, winner->number));
    }
    for (int i = 0; 4 * i < at->unit; i++)
        tt_ptx_put_in(at->ptx, result, at->offset + 4 * i, tt_min_int(at->unit, 4), word[i]);
}

void tt_ptx_reduce_element(struct tt_ptx *ptx, const struct tt_words *sources, int offset,
                           struct tt_words *result)
{
    const struct tt_kernel_task *task = &ptx->shape->task;
    const struct form *form = &forms[task->type];
    bool is_real = *form->type == 'f';
    bool is_extreme = task->op == TUTTI_MIN || task->op == TUTTI_MAX;
    struct element at = {ptx,
                         task,
                         form,
                         sources,
                         offset,
                         .unit = (int)tt_type_size(task->type),
                         .is_real = is_real,
                         .selects = form->kind == LOCATED || (is_real && is_extreme),
                         .bits = form->bytes == 8 ? "b64" : "b32"};
    struct value value = reduce_subtree(&at, 0, task->sources);
    if (at.selects) {
        write_winner(&at, &value, result);
        return;
    }
    write_number(&at, value.number, offset, result);
    if (form->kind == COMPLEX)
        write_number(&at, value.imaginary, offset + form->bytes, result);
}
