// The kernels, written once over a vector header that is included first. That
// header gives the type vec of LANES floats with + - * /, the other types and
// functions of vector_portable.h, the number of vector REGISTERS, and the marks TARGET,
// INLINE and UNROLLED.
//
// Two rules make every result independent of the batch, the threads and the
// vector header:
//  - An element of a product is one chain of fused multiply-adds, in index order.
//    With int8 and int4 weights each link is a block's sum, which is taken in integers.
//    With other quantized weights it is a group's own chain.
//  - Any other sum is taken in 16 interleaved parts, which are then added in a
//    fixed order.
// A change to any result must raise kernelVersion in kernels.go.
#include <math.h>

#include "layout.h"

#define PANEL_VECS (PANEL / LANES)

#include "kernel_math.h"
#include "kernel_tile.h"
#include "kernel_tile_codes.h"
#include "kernel_tile_integers.h"

#include "kernel_product.h"

#include "kernel_attention.h"
#include "kernel_copy.h"
#include "kernel_embed.h"
#include "kernel_linear.h"
#include "kernel_integer_linear.h"
#include "kernel_experts.h"
#include "kernel_norm.h"
#include "kernel_quantize.h"
#include "kernel_store_kv.h"
#include "kernel_latent.h"
#include "kernel_linear_heads.h"

#include "kernel_state.h"

#include "kernel_delta.h"

static const struct kernels kernel_set = {{
    [OP_EMBED] = {count_row_groups, embed},
    [OP_SCALE] = {count_row_groups, scale_rows},
    [OP_GATE] = {count_row_groups, gate_rows},
    [OP_NORM] = {count_row_groups, norm},
    [OP_NORM_HEADS] = {count_row_groups, norm_heads},
    [OP_QUANTIZE] = {count_row_groups, quantize},
    [OP_LINEAR] = {count_linear, linear},
    [OP_INTEGER_LINEAR] = {count_linear, integer_linear},
    [OP_ROUTE] = {count_row_groups, route},
    [OP_SORT_ROUTES] = {count_one, sort_routes},
    [OP_MIX] = {count_row_groups, mix},
    [OP_STORE_KV] = {count_row_groups, store_kv},
    [OP_ATTEND] = {count_attend, attend},
    [OP_LINEAR_HEADS] = {count_linear_heads, linear_heads},
    [OP_STORE_LATENT] = {count_row_groups, store_latent},
    [OP_ATTEND_LATENT] = {count_attend_latent, attend_latent},
    [OP_MERGE_LATENT] = {count_merge_latent, merge_latent},
    [OP_COPY_COLUMNS] = {count_row_groups, copy_columns},
    [OP_RECUR] = {count_recur, recur},
}};
