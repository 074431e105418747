// The operators that only rearrange words, and so need no code.
#include "backend/gpu/opencl/translate/translator.h"

static void join(const lap_translator *t, lap_id *result, const uint32_t *parts, uint32_t count) {
    lap_word *next = result->words;
    for (const uint32_t *part = parts; part < parts + count; next += t->ids[*part++].count)
        memcpy(next, t->ids[*part].words, t->ids[*part].count * sizeof *next);
}

static uint32_t find_part(const lap_translator *t, uint32_t type, const uint32_t *indices, uint32_t count) {
    uint32_t first = 0;
    for (uint32_t i = 0; i < count; i++) first += lap_enter(t, &type, indices[i]);
    return first;
}

static void extract(const lap_translator *t, lap_id *result, const uint32_t *operands, uint32_t count) {
    const lap_id *whole = &t->ids[operands[0]];
    memcpy(result->words, whole->words + find_part(t, whole->type, operands + 1, count - 1),
           result->count * sizeof(lap_word));
}

static void insert(const lap_translator *t, lap_id *result, const uint32_t *operands, uint32_t count) {
    const lap_id *part = &t->ids[operands[0]];
    join(t, result, operands + 1, 1);
    memcpy(result->words + find_part(t, result->type, operands + 2, count - 2), part->words,
           part->count * sizeof(lap_word));
}

static void shuffle(const lap_translator *t, lap_id *result, const uint32_t *operands) {
    const lap_id *a = &t->ids[operands[0]], *b = &t->ids[operands[1]];
    for (uint32_t i = 0; i < result->count; i++) {
        uint32_t pick = operands[2 + i];
        result->words[i] = pick == UINT32_MAX ? lap_literal(0)
                           : pick < a->count  ? a->words[pick]
                                              : b->words[pick - a->count];
    }
}

static void transpose(const lap_translator *t, lap_id *result, const lap_id *matrix) {
    uint32_t columns = t->ids[matrix->type].at[3], rows = matrix->count / columns;
    for (uint32_t i = 0; i < result->count; i++)
        result->words[i] = matrix->words[i % columns * rows + i / columns];
}

bool lap_translate_composite(lap_translator *t, SpvOp op, lap_id *result, const uint32_t *operands,
                             uint32_t count) {
    switch (op) {
    case SpvOpConstantComposite:
    case SpvOpSpecConstantComposite:
    case SpvOpCompositeConstruct:
    case SpvOpCopyObject:
    case SpvOpBitcast: join(t, result, operands, count); return true;
    case SpvOpCompositeExtract: extract(t, result, operands, count); return true;
    case SpvOpCompositeInsert: insert(t, result, operands, count); return true;
    case SpvOpVectorShuffle: shuffle(t, result, operands); return true;
    case SpvOpTranspose: transpose(t, result, &t->ids[operands[0]]); return true;
    default: return false;
    }
}
