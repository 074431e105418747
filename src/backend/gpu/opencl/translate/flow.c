// Blocks and branches. They become labels and gotos, but a loop also gets a `for`, to carry its hint on
// unrolling. A block's forward edges are all known when it begins.
#include "backend/gpu/opencl/translate/translator.h"

static bool heads_loop(const lap_id *block) {
    return block->merge && lap_op_at(block->merge) == SpvOpLoopMerge;
}

static const lap_id *incoming(const lap_translator *t, const uint32_t *phi, uint32_t block) {
    const uint32_t *pair = phi + 3;
    while (pair[1] != block) pair += 2;
    return &t->ids[pair[0]];
}

// A phi may read another, so an edge assigns their shadows, and the block then copies those.
static void pass_values(lap_translator *t, const lap_id *target) {
    for (const uint32_t *at = lap_next_at(target->at); lap_op_at(at) == SpvOpPhi; at = lap_next_at(at)) {
        const lap_id *value = incoming(t, at, t->block);
        uint32_t *shadow = &t->ids[at[2]].shadow;
        if (!*shadow) {
            *shadow = t->variables + 1;
            t->variables += value->count;
        }
        for (uint32_t i = 0; i < value->count; i++)
            lap_print_to(t, &t->body, "    v%u = %s;\n", *shadow + i, lap_word_print(value->words[i]).text);
    }
}

static void jump(lap_translator *t, uint32_t label) {
    lap_id *target = &t->ids[label];
    pass_values(t, target);
    lap_print_to(t, &t->body, target->has_begun ? "    continue;\n" : "    goto block%u;\n", label);
    target->edges++;
    target->from = t->block;
}

// True if the jump is certain.
static bool jump_if(lap_translator *t, lap_word condition, uint32_t label) {
    if (condition.known && !condition.bits) return false;
    if (!condition.known) lap_print_to(t, &t->body, "    if (v%u) {\n", condition.bits);
    jump(t, label);
    if (!condition.known) lap_print_to(t, &t->body, "    }\n");
    return condition.known;
}

static void choose(lap_translator *t, const uint32_t *at) {
    for (const uint32_t *option = at + 3; option < lap_next_at(at); option += 2)
        if (jump_if(t, lap_compute_word(t, SpvOpIEqual, t->ids[at[1]].words[0], lap_literal(option[0])),
                    option[1]))
            return;
    jump(t, at[2]);
}

static void open_loop(lap_translator *t, const uint32_t *at) {
    if (t->loop_depth == LAP_MAX_LOOP_DEPTH) {
        lap_untranslatable(t, "loops of depth", t->loop_depth);
        return;
    }
    t->loop_ends[t->loop_depth++] = at[1];
    if (at[3] & SpvLoopControlUnrollMask) lap_print_to(t, &t->body, "#pragma unroll\n");
    if (at[3] & SpvLoopControlDontUnrollMask) lap_print_to(t, &t->body, "#pragma unroll 1\n");
    lap_print_to(t, &t->body, "    for (;;) {\n");
}

static void begin_block(lap_translator *t, const uint32_t *at) {
    lap_id *block = &t->ids[at[1]];
    block->has_begun = true;
    if (t->loop_depth && t->loop_ends[t->loop_depth - 1] == at[1]) {
        lap_print_to(t, &t->body, "    }\n");
        t->loop_depth--;
    }
    t->block = block->edges ? at[1] : 0;
    if (t->block) lap_print_to(t, &t->body, "block%u:;\n", at[1]);
    if (t->block && heads_loop(block)) open_loop(t, block->merge);
}

// With one way in, a phi is its value, which may be known.
static void take_value(lap_translator *t, const uint32_t *at) {
    const lap_id *block = &t->ids[t->block];
    lap_id *phi = lap_define(t, at);
    for (uint32_t i = 0; phi && i < phi->count; i++)
        phi->words[i] = block->edges == 1 && !heads_loop(block)
                            ? incoming(t, at, block->from)->words[i]
                            : lap_assign(t, "$0", &(lap_word){false, phi->shadow + i});
}

static void wait_for_group(lap_translator *t, uint32_t semantics) {
    lap_print_to(t, &t->body, "    barrier(CLK_LOCAL_MEM_FENCE%s);\n",
                 semantics & SpvMemorySemanticsUniformMemoryMask ? " | CLK_GLOBAL_MEM_FENCE" : "");
}

bool lap_translate_flow(lap_translator *t, const uint32_t *at) {
    switch (lap_op_at(at)) {
    case SpvOpLabel: begin_block(t, at); break;
    case SpvOpPhi: take_value(t, at); break;
    case SpvOpBranch: jump(t, at[1]); break;
    case SpvOpBranchConditional:
        if (!jump_if(t, t->ids[at[1]].words[0], at[2])) jump(t, at[3]);
        break;
    case SpvOpSwitch: choose(t, at); break;
    case SpvOpControlBarrier: wait_for_group(t, t->ids[at[3]].words[0].bits); break;
    case SpvOpReturn:
    case SpvOpUnreachable: lap_print_to(t, &t->body, "    return;\n"); break;
    case SpvOpSelectionMerge:
    case SpvOpLoopMerge: break;
    default: return false;
    }
    return true;
}
