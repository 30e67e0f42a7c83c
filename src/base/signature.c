#include "base/signature.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

const char *tt_signature_text(const struct tt_signature *signature, char text[TT_SIGNATURE_TEXT])
{
    bool known = signature->collective < TT_COLLECTIVES;
    snprintf(text, TT_SIGNATURE_TEXT, "%s",
             known ? tt_collective_names[signature->collective] : "an unknown collective");
    if (signature->type != 0)
        tt_append(text, TT_SIGNATURE_TEXT, " of %" PRIu64 " %s with %s", signature->count,
                  tt_type_name(signature->type), tt_op_name((tutti_op)signature->op));
    else if (signature->collective != TT_BARRIER)
        tt_append(text, TT_SIGNATURE_TEXT, " of %" PRIu64 " bytes", signature->count);
    if (signature->root >= 0)
        tt_append(text, TT_SIGNATURE_TEXT, " at root %d", signature->root);
    return text;
}
