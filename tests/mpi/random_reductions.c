/* Reductions of small whole numbers, which come out the same in any order of operands. */
#include "differential.h"

enum scalar {
    NONE,
    U8,
    SHORT,
    INT,
    LONG,
    FLOAT,
    DOUBLE,
    LONG_DOUBLE,
};

/* An element has one or two scalars. */
struct element {
    MPI_Datatype type;
    MPI_Op op;
    enum scalar scalars[2];
    size_t second_at;
    int values;      /* are below this */
    size_t first_at; /* `second_at` counts from here */
};

#define EACH_SCALAR(X)                                                                             \
    X(U8, uint8_t)                                                                                 \
    X(SHORT, short)                                                                                \
    X(INT, int) X(LONG, long) X(FLOAT, float) X(DOUBLE, double) X(LONG_DOUBLE, long double)

static void store(enum scalar scalar, char *place, int value)
{
#define STORE(name, type)                                                                          \
    if (scalar == (name))                                                                          \
        memcpy(place, &(type){(type)value}, sizeof(type));
    EACH_SCALAR(STORE)
}

static long load(enum scalar scalar, const char *place)
{
#define LOAD(name, type)                                                                           \
    if (scalar == (name))                                                                          \
        return (long)*(const type *)(const void *)place;
    EACH_SCALAR(LOAD)
    return 0;
}

/* Composes maps x -> ax + b, which is associative and does not commute. Each is the first and the
 * last int of an element. */
static void compose(void *first, void *then, int *count, MPI_Datatype *type)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(*type, &lower, &extent);
    long last = extent / (long)sizeof(int) - 1;
    const int *f = first;
    int *g = then;
    for (int i = 0; i < *count; i++, f += last + 1, g += last + 1) {
        g[last] = g[0] * f[last] + g[last];
        g[0] *= f[0];
    }
}

static void add(void *in, void *sum, int *count, MPI_Datatype *type)
{
    EXPECT(*type == MPI_LONG, "the op is told its type");
    for (int i = 0; i < *count; i++)
        ((long *)sum)[i] += ((long *)in)[i];
}

/* Its datatype leaves out the first member and the last. */
struct padded {
    int unsent;
    int key;
    int value;
    char also_unsent[84];
};

static void keep_least(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    const struct padded *a = in;
    struct padded *b = inout;
    bool assigns_whole = !is_reference();
    for (int i = 0; i < *count; i++) {
        if (a[i].key > b[i].key || (a[i].key == b[i].key && a[i].value >= b[i].value))
            continue;
        if (assigns_whole)
            b[i] = a[i];
        b[i].key = a[i].key;
        b[i].value = a[i].value;
    }
}

static MPI_Datatype padded_type(void)
{
    MPI_Datatype members;
    MPI_Datatype type;
    MPI_Type_create_struct(1, (int[]){2}, (MPI_Aint[]){offsetof(struct padded, key)},
                           (MPI_Datatype[]){MPI_INT}, &members);
    MPI_Type_create_resized(members, 0, sizeof(struct padded), &type);
    MPI_Type_commit(&type);
    return type;
}

static struct element choose_element(void)
{
    static MPI_Op composition;
    static MPI_Op addition;
    static MPI_Op least;
    static MPI_Datatype maps[2];
    static MPI_Datatype padded;
    if (!composition) {
        MPI_Op_create(keep_least, 1, &least);
        padded = padded_type();
        MPI_Op_create(compose, 0, &composition);
        MPI_Op_create(add, 1, &addition);
        for (int gap = 0; gap < 2; gap++) {
            MPI_Type_vector(2, 1, 1 + gap, MPI_INT, &maps[gap]);
            MPI_Type_commit(&maps[gap]);
        }
    }
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                    MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    MPI_Op any = ops[shared_choice(LENGTH(ops))];
    MPI_Op real = ops[shared_choice(4)];
    MPI_Op location = shared_choice(2) ? MPI_MINLOC : MPI_MAXLOC;
    struct element elements[] = {
        {MPI_INT, any, {INT}, 0, 3},
        {MPI_SHORT, any, {SHORT}, 0, 3},
        {MPI_UINT8_T, any, {U8}, 0, 2},
        {MPI_LONG, any, {LONG}, 0, 4},
        {MPI_C_BOOL, ops[7 + shared_choice(3)], {U8}, 0, 2},
        {MPI_FLOAT, real, {FLOAT}, 0, 4},
        {MPI_DOUBLE, real, {DOUBLE}, 0, 4},
        {MPI_LONG_DOUBLE, real, {LONG_DOUBLE}, 0, 4},
        {MPI_C_DOUBLE_COMPLEX, ops[shared_choice(2)], {DOUBLE, DOUBLE}, 8, 3},
        {MPI_2INT, location, {INT, INT}, 4, 3},
        {MPI_SHORT_INT, location, {SHORT, INT}, 4, 3},
        {MPI_DOUBLE_INT, location, {DOUBLE, INT}, 8, 3},
        {MPI_LONG_DOUBLE_INT, location, {LONG_DOUBLE, INT}, 16, 3},
        {MPI_LONG, addition, {LONG}, 0, 1000},
        {maps[0], composition, {INT, INT}, 4, 5},
        {maps[1], composition, {INT, INT}, 8, 5},
        {padded, least, {INT, INT}, sizeof(int), 50, offsetof(struct padded, key)},
    };
    return elements[shared_choice(LENGTH(elements))];
}

enum kind {
    ALLREDUCE,
    REDUCE,
    SCAN,
    EXSCAN,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    KINDS,
};

static int call(const struct step *step, enum kind kind, const struct element *element, void *in,
                void *out, const struct table *table)
{
#define TAIL element->type, element->op
    int count = table->counts[0];
    switch (kind) {
    case ALLREDUCE:
        return CALL(Allreduce, Iallreduce, in, out, count, TAIL, step->comm);
    case REDUCE:
        return CALL(Reduce, Ireduce, in, out, count, TAIL, step->root, step->comm);
    case SCAN:
        return CALL(Scan, Iscan, in, out, count, TAIL, step->comm);
    case EXSCAN:
        return CALL(Exscan, Iexscan, in, out, count, TAIL, step->comm);
    case REDUCE_SCATTER_BLOCK:
        return CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, TAIL, step->comm);
    default:
        return IN_EITHER_SIZE(Reduce_scatter, Ireduce_scatter,
                              (in, out, table->counts, TAIL, step->comm),
                              (in, out, table->large_counts, TAIL, step->comm));
    }
}

static void absorb_values(struct step *step, const struct element *element, const char *data,
                          size_t count, size_t extent)
{
    for (size_t i = 0; i < 2 * count; i++) {
        long value = load(element->scalars[i % 2],
                          data + element->first_at + i / 2 * extent + i % 2 * element->second_at);
        absorb(step, &value, sizeof value);
    }
}

const char *reduce_something(struct step *step)
{
    static const char *const names[KINDS] = {
        "allreduce", "reduce", "scan", "exscan", "reduce_scatter_block", "reduce_scatter"};
    enum kind kind = (enum kind)shared_choice(KINDS);
    struct element element = choose_element();
    /* Reducing the results again would leave the small numbers behind. */
    step->runs = step->in_place ? 1 : step->runs;
    struct table table = {0};
    size_t total = 0;
    for (int i = 0; i < (kind >= REDUCE_SCATTER_BLOCK ? step->size : 1); i++) {
        table.counts[i] = i == 0 || kind == REDUCE_SCATTER ? shared_count() : table.counts[0];
        table.large_counts[i] = table.counts[i];
        total += (size_t)table.counts[i];
    }
    MPI_Aint lower = 0;
    MPI_Aint signed_extent = 0;
    MPI_Type_get_extent(element.type, &lower, &signed_extent);
    size_t extent = (size_t)signed_extent;
    char *in = allocate(total * extent);
    for (size_t i = 0; i < 2 * total; i++)
        store(element.scalars[i % 2],
              in + element.first_at + i / 2 * extent + i % 2 * element.second_at,
              own_choice(element.values));
    bool has_output = kind != REDUCE || step->rank == step->root;
    bool in_place = step->in_place && has_output;
    char *out = in_place ? in : has_output ? allocate(total * extent) : NULL;
    struct twin twins[] = {make_twin(in_place ? NULL : in, in_place ? 0 : total * extent),
                           make_twin(out, out ? total * extent : 0)};
    for (int i = 0; i < times_to_call(step); i++)
        EXPECT(call(step, kind, &element, in_place ? MPI_IN_PLACE : twin_address(&twins[0], in),
                    twin_address(&twins[1], out), &table) == MPI_SUCCESS,
               "%s", names[kind]);
    see_through(step);
    for (size_t i = 0; i < LENGTH(twins); i++) {
        twin_download(&twins[i]);
        twin_free(&twins[i]);
    }
    /* In place, what follows the result of a reduce-scatter stays as it was. */
    size_t results =
        in_place ? total : (size_t)table.counts[kind == REDUCE_SCATTER ? step->rank : 0];
    if (out && (kind != EXSCAN || step->rank > 0))
        absorb_values(step, &element, out, results, extent);
    if (!in_place) {
        absorb_values(step, &element, in, total, extent);
        free(out);
    }
    free(in);
    return names[kind];
}
