// Types and decorations. A value's words lie side by side, also in memory, so a type with padding is refused.
#include "backend/gpu/opencl/translate/translator.h"

static void decorate(lap_id *id, SpvDecoration decoration, const uint32_t *value) {
    id->specialized |= decoration == SpvDecorationSpecId;
    id->precise |= decoration == SpvDecorationNoContraction;
    if (decoration == SpvDecorationSpecId || decoration == SpvDecorationBinding ||
        decoration == SpvDecorationBuiltIn)
        id->number = *value;
    if (decoration == SpvDecorationArrayStride) id->stride = *value;
    if (decoration == SpvDecorationOffset) id->last_offset = LAP_MAX(id->last_offset, *value);
}

uint32_t lap_enter(const lap_translator *t, uint32_t *type, uint32_t index) {
    const uint32_t *at = t->ids[*type].at, *parts = at + 2;
    bool is_struct = lap_op_at(at) == SpvOpTypeStruct;
    uint32_t before = 0;
    for (uint32_t i = 0; is_struct && i < index; i++) before += t->ids[parts[i]].count;
    *type = parts[is_struct ? index : 0];
    return is_struct ? before : index * t->ids[*type].count;
}

// That many parts, of which the last must start where any decoration says.
static uint32_t count_words(lap_translator *t, uint32_t type, uint32_t parts) {
    const lap_id *id = &t->ids[type];
    uint32_t last = type, before = lap_enter(t, &last, LAP_MAX(parts, 1) - 1), each = t->ids[last].count;
    if ((id->stride && id->stride != each * 4) || (id->last_offset && id->last_offset != before * 4))
        lap_untranslatable(t, "padding in type", type);
    return before + each;
}

static uint32_t size_type(lap_translator *t, const uint32_t *at) {
    switch (lap_op_at(at)) {
    case SpvOpTypeInt:
    case SpvOpTypeFloat:
        if (at[2] != 32) lap_untranslatable(t, "a number of bits", at[2]);
        return 1;
    case SpvOpTypeVector:
    case SpvOpTypeMatrix: return count_words(t, at[1], at[3]);
    case SpvOpTypeArray: return count_words(t, at[1], t->ids[at[3]].words->bits);
    case SpvOpTypeRuntimeArray: return count_words(t, at[1], 1);
    case SpvOpTypeStruct: return count_words(t, at[1], lap_length_at(at) - 2);
    default: return 1;
    }
}

bool lap_translate_declaration(lap_translator *t, const uint32_t *at) {
    SpvOp op = lap_op_at(at);
    if (op == SpvOpDecorate || op == SpvOpMemberDecorate) {
        const uint32_t *decoration = at + (op == SpvOpDecorate ? 2 : 3);
        decorate(&t->ids[at[1]], (SpvDecoration)*decoration, decoration + 1);
        return true;
    }
    if (op < SpvOpTypeVoid || op > SpvOpTypeFunction) return false;
    t->ids[at[1]].at = at;
    t->ids[at[1]].count = size_type(t, at);
    return true;
}
