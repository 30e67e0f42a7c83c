/* Runs straight-line PTX, thread by thread. It knows only the instructions that it has been taught.
 */
#include <math.h>

#include "../support/reference.h"
#include "stand_in.h"

/* clang-format off */
#define OPCODES(X) \
    X(RETURN, "ret") X(PARAMETER, "ld.param") X(LOAD, "ld.global") X(STORE, "st.global") \
    X(MOVE, "mov") X(TO_GLOBAL, "cvta.to.global") X(CONVERT, "cvt") X(NARROW, "cvt.rn") \
    X(ADD, "add") X(MULTIPLY, "mul.lo") X(DIVIDE, "div") X(MINIMUM, "min") X(MAXIMUM, "max") \
    X(AND, "and") X(OR, "or") X(XOR, "xor") X(NOT, "not") X(SHIFT_LEFT, "shl") \
    X(SHIFT_RIGHT, "shr") X(EXTRACT, "bfe") X(INSERT, "bfi") X(SELECT, "selp") \
    X(LESS, "setp.lt") X(AT_MOST, "setp.le") X(GREATER, "setp.gt") X(AT_LEAST, "setp.ge") \
    X(UNEQUAL, "setp.ne") X(UNORDERED, "setp.nan") X(ORDERED, "setp.num") \
    X(REAL_ADD, "add.rn") X(REAL_SUBTRACT, "sub.rn") X(REAL_MULTIPLY, "mul.rn") \
    X(REAL_DIVIDE, "div.rn")
/* clang-format on */

#define ENUMERATOR(name, text) name,
#define TEXT(name, text) text,
enum opcode {
    OPCODES(ENUMERATOR)
};
static const char *const opcode_texts[] = {OPCODES(TEXT)};

/* The first registers are the special ones. */
enum {
    BLOCK,
    THREAD,
    FIRST_PLAIN,
};

struct operand {
    bool is_register;
    uint64_t value;
};

struct instruction {
    enum opcode opcode;
    char kind; /* of its first type: b, s, u, f or p */
    int bits;
    int lanes;
    int count;
    struct operand operands[6];
};

struct program {
    char name[32];
    size_t parameter_bytes;
    size_t registers;
    size_t length;
    struct instruction instructions[];
};

static uint64_t low_bits(uint64_t value, uint64_t bits)
{
    return bits >= 64 ? value : value & ((UINT64_C(1) << bits) - 1);
}

static int64_t with_sign(uint64_t value, uint64_t bits)
{
    uint64_t unused = (64 - bits) % 64;
    return (int64_t)(value << unused) >> unused;
}

static tutti_type real_type(int bits)
{
    return bits == 16 ? TUTTI_F16 : bits == 32 ? TUTTI_F32 : TUTTI_F64;
}

/* A GPU keeps nothing of a NaN's sign and payload. */
static uint64_t from_real(double real, int bits)
{
    uint64_t stored = 0;
    reference_store(real_type(bits), &stored, real);
    return isnan(real) ? low_bits(UINT64_MAX, (uint64_t)bits - 1) : stored;
}

static struct operand parse_operand(const struct program *program, const char *word, int bits)
{
    if (strcmp(word, "%ctaid.x") == 0 || strcmp(word, "%tid.x") == 0)
        return (struct operand){true, word[1] == 'c' ? BLOCK : THREAD};
    if (*word != '%')
        return (struct operand){false, strchr(word, '.') ? from_real(strtod(word, NULL), bits)
                                                         : strtoull(word, NULL, 0)};
    uint64_t number = FIRST_PLAIN + strtoull(word + 2, NULL, 10);
    EXPECT(number < program->registers, "%s is not declared", word);
    return (struct operand){true, number};
}

static void parse_opcode(struct instruction *instruction, const char *word)
{
    size_t longest = 0;
    for (size_t i = 0; i < LENGTH(opcode_texts); i++) {
        size_t length = strlen(opcode_texts[i]);
        if (length > longest && strncmp(word, opcode_texts[i], length) == 0) {
            longest = length;
            instruction->opcode = (enum opcode)i;
        }
    }
    EXPECT(longest > 0, "what is %s?", word);
    if (instruction->opcode == RETURN)
        return;
    const char *type = word + longest + 1;
    instruction->lanes = strncmp(type, "v4.", 3) == 0 ? 4 : 1;
    type += instruction->lanes == 4 ? 3 : 0;
    instruction->kind = *type;
    instruction->bits = *type == 'p' ? 1 : (int)strtol(type + 1, NULL, 10);
    EXPECT(instruction->bits > 0, "what is %s?", word);
}

static void parse_instruction(struct program *program, char *line)
{
    static const char separators[] = " ,{}[]+;@";
    struct instruction *made = &program->instructions[program->length++];
    bool has_guard = *line == '@';
    char *rest = NULL;
    char *word = strtok_r(line, separators, &rest);
    if (has_guard) {
        made->operands[made->count++] = parse_operand(program, word, 1);
        word = strtok_r(NULL, separators, &rest);
    }
    parse_opcode(made, word);
    EXPECT(!has_guard || made->opcode == RETURN, "only a return can have a guard here");
    while ((word = strtok_r(NULL, separators, &rest))) {
        EXPECT(made->count < (int)LENGTH(made->operands), "too many operands");
        made->operands[made->count++] = parse_operand(program, word, made->bits);
    }
}

struct program *program_parse(const char *ptx)
{
    static const char entry[] = ".visible .entry ";
    size_t lines = 1;
    for (const char *at = ptx; *at; at++)
        lines += *at == '\n';
    struct program *program = allocate(sizeof *program + lines * sizeof *program->instructions);
    program->registers = FIRST_PLAIN;
    char *text = memcpy(allocate(strlen(ptx) + 1), ptx, strlen(ptx));
    for (char *rest = text, *line = NULL; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, entry, strlen(entry)) == 0) {
            line += strlen(entry);
            snprintf(program->name, sizeof program->name, "%.*s", (int)strcspn(line, "("), line);
            program->parameter_bytes = strtoul(line + strcspn(line, "[") + 1, NULL, 10);
        } else if (strncmp(line, ".reg ", 5) == 0) {
            program->registers++;
        } else if (!strchr(".{}", *line)) {
            parse_instruction(program, line);
        }
    }
    free(text);
    return program;
}

size_t program_parameter_bytes(const struct program *program)
{
    return program->parameter_bytes;
}

bool program_is_named(const struct program *program, const char *name)
{
    return strcmp(program->name, name) == 0;
}

/* A double holds more than twice a float's digits, so rounding twice does no harm. */
static uint64_t compute_real(const struct instruction *at, const uint64_t *in)
{
    bool converts = at->opcode == CONVERT || at->opcode == NARROW;
    tutti_type type = real_type(!converts ? at->bits : at->bits == 16 ? 32 : 16);
    double a = reference_load(type, &in[1]);
    double b = reference_load(type, &in[2]);
    switch (at->opcode) {
    case LESS:
        return a < b;
    case GREATER:
        return a > b;
    case UNORDERED:
    case ORDERED:
        return (isnan(a) || isnan(b)) == (at->opcode == UNORDERED);
    case REAL_ADD:
    case REAL_SUBTRACT:
        return from_real(at->opcode == REAL_ADD ? a + b : a - b, at->bits);
    case REAL_MULTIPLY:
    case REAL_DIVIDE:
        return from_real(at->opcode == REAL_MULTIPLY ? a * b : a / b, at->bits);
    default:
        EXPECT(converts, "%s does not take reals here", opcode_texts[at->opcode]);
        return from_real(a, at->bits);
    }
}

static uint64_t compute_bits(const struct instruction *at, const uint64_t *in)
{
    switch (at->opcode) {
    case MOVE:
        return in[1] | in[2] << 32;
    case TO_GLOBAL:
    case CONVERT:
        return in[1];
    case AND:
        return in[1] & in[2];
    case OR:
        return in[1] | in[2];
    case XOR:
        return in[1] ^ in[2];
    case NOT:
        return ~in[1];
    case SHIFT_LEFT:
        return in[1] << in[2];
    case SHIFT_RIGHT:
        return in[1] >> in[2];
    case EXTRACT:
        return at->kind == 's' ? (uint64_t)with_sign(in[1] >> in[2], in[3])
                               : low_bits(in[1] >> in[2], in[3]);
    case INSERT:
        return (in[2] & ~(low_bits(UINT64_MAX, in[4]) << in[3])) | low_bits(in[1], in[4]) << in[3];
    default:
        EXPECT(at->opcode == SELECT, "%s does not take integers", opcode_texts[at->opcode]);
        return in[3] ? in[1] : in[2];
    }
}

static uint64_t compute_integer(const struct instruction *at, const uint64_t *in)
{
    int64_t a = with_sign(in[1], (uint64_t)at->bits);
    int64_t b = with_sign(in[2], (uint64_t)at->bits);
    int order = at->kind == 's' ? (a > b) - (a < b) : (in[1] > in[2]) - (in[1] < in[2]);
    switch (at->opcode) {
    case ADD:
        return in[1] + in[2];
    case MULTIPLY:
        return in[1] * in[2];
    case DIVIDE:
        EXPECT(b != 0 && in[2] != 0, "a division by zero");
        return at->kind == 's' ? (uint64_t)(a / b) : in[1] / in[2];
    case MINIMUM:
    case MAXIMUM:
        return (order < 0) == (at->opcode == MINIMUM) ? in[1] : in[2];
    case LESS:
    case AT_LEAST:
        return (order < 0) == (at->opcode == LESS);
    case GREATER:
    case AT_MOST:
        return (order > 0) == (at->opcode == GREATER);
    case UNEQUAL:
        return order != 0;
    default:
        return compute_bits(at, in);
    }
}

static void access_memory(const struct instruction *at, const uint64_t *in, uint64_t *registers)
{
    size_t each = (size_t)at->bits / 8;
    size_t bytes = each * (size_t)at->lanes;
    const uint64_t *place = at->opcode == LOAD ? in + at->lanes : in;
    char *address = (char *)(uintptr_t)(place[0] + place[1]); // NOLINT(performance-no-int-to-ptr)
    EXPECT((uintptr_t)address % bytes == 0, "a kernel's access is misaligned");
    EXPECT(allocation_at(address), "a kernel reaches for memory that the driver does not know");
    uint32_t words[4] = {0};
    if (at->opcode == LOAD)
        gpu_read(words, address, bytes);
    for (int lane = 0; lane < at->lanes; lane++) {
        if (at->opcode == LOAD)
            registers[at->operands[lane].value] = words[lane];
        else
            words[lane] = (uint32_t)in[2 + lane];
    }
    if (at->opcode == STORE)
        gpu_write(address, words, bytes);
}

static void run_thread(const struct program *program, const char *parameter, uint64_t *registers)
{
    for (const struct instruction *at = program->instructions;; at++) {
        uint64_t in[LENGTH(at->operands)] = {0};
        for (int i = 0; i < at->count; i++)
            in[i] = at->operands[i].is_register ? registers[at->operands[i].value]
                                                : at->operands[i].value;
        uint64_t *result = &registers[at->operands[0].value];
        if (at->opcode == RETURN && (at->count == 0 || in[0]))
            return;
        if (at->opcode == PARAMETER)
            memcpy(result, parameter + in[2], sizeof *result);
        else if (at->opcode == LOAD || at->opcode == STORE)
            access_memory(at, in, registers);
        else if (at->opcode != RETURN)
            *result = low_bits((at->kind == 'f' ? compute_real : compute_integer)(at, in),
                               (uint64_t)at->bits);
    }
}

void program_run(const struct program *program, const void *parameter, unsigned blocks,
                 unsigned threads)
{
    uint64_t *registers = allocate(program->registers * sizeof *registers);
    for (registers[BLOCK] = 0; registers[BLOCK] < blocks; registers[BLOCK]++)
        for (registers[THREAD] = 0; registers[THREAD] < threads; registers[THREAD]++)
            run_thread(program, parameter, registers);
    free(registers);
}
