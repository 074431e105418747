// The order of the text. glslc's optimizer leaves blocks in one that does not keep a loop together.
#include "backend/gpu/opencl/translate/translator.h"

// Puts the block and all that follows from it before `*first`. What is visited first ends up last.
static void visit(lap_translator *t, uint32_t label, uint32_t *first) {
    lap_id *block = &t->ids[label];
    const uint32_t *last = block->last;
    if (block->is_ordered) return;
    block->is_ordered = true;
    if (block->merge) visit(t, block->merge[1], first);
    if (block->merge && lap_op_at(block->merge) == SpvOpLoopMerge) visit(t, block->merge[2], first);
    if (lap_op_at(last) == SpvOpBranch) visit(t, last[1], first);
    for (uint32_t i = 3; lap_op_at(last) == SpvOpBranchConditional && i >= 2; i--) visit(t, last[i], first);
    for (uint32_t i = 2; lap_op_at(last) == SpvOpSwitch && i < lap_length_at(last); i += 2)
        visit(t, last[i], first);
    block->next = *first;
    *first = label;
}

uint32_t lap_order_blocks(lap_translator *t, const uint32_t *at, const uint32_t *end) {
    uint32_t entry = 0, label = 0, first = 0;
    for (; at < end && lap_op_at(at) != SpvOpFunctionEnd; at = lap_next_at(at)) {
        if (lap_op_at(at) == SpvOpLabel) t->ids[label = at[1]].at = at;
        if (lap_op_at(at) == SpvOpLoopMerge || lap_op_at(at) == SpvOpSelectionMerge) t->ids[label].merge = at;
        t->ids[label].last = at;
        entry = entry ? entry : label;
    }
    t->ids[entry].edges = 1;
    visit(t, entry, &first);
    return first;
}
