#include "base/signature.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/shape.h"
#include "base/text.h"

static void describe_data(const struct tt_signature *signature, char text[TT_SIGNATURE_TEXT])
{
    const struct tt_shape *shape = &tt_shapes[signature->collective];
    const char *type = shape->reduces ? tt_type_name(signature->type) : "bytes";
    if (shape->counts == TT_EVEN_COUNTS)
        tt_append(text, TT_SIGNATURE_TEXT, " of %" PRIu64 " %s", signature->count, type);
    else if (shape->counts == TT_SHARED_COUNTS)
        tt_append(text, TT_SIGNATURE_TEXT, " of %s in counts that hash to %08" PRIx32, type,
                  (uint32_t)signature->count);
    if (signature->type > TT_OPAQUE_TYPE)
        tt_append(text, TT_SIGNATURE_TEXT, " (%zu bytes each)", tt_type_size(signature->type));
    if (shape->reduces)
        tt_append(text, TT_SIGNATURE_TEXT, " with %s", tt_op_name((tutti_op)signature->op));
}

const char *tt_signature_text(const struct tt_signature *signature, char text[TT_SIGNATURE_TEXT])
{
    bool known = signature->collective < TT_COLLECTIVES;
    snprintf(text, TT_SIGNATURE_TEXT, "%s",
             known ? tt_collective_names[signature->collective] : "an unknown collective");
    if (known && signature->collective != TT_BARRIER)
        describe_data(signature, text);
    if (signature->root >= 0)
        tt_append(text, TT_SIGNATURE_TEXT, " at root %d", signature->root);
    return text;
}
