// Reads and writes four elements at a time, which memory holds as f32 or as 8-bit codes. The output is at binding 0, the
// input at 1, and the other operand of chain.glsl at 2. A last quad may have a `count` below four.
layout(constant_id = LAP_FORMS) const uint FORMS = 0;
layout(constant_id = LAP_UNSIGNED) const bool UNSIGNED = false;

const uint SIGNS = UNSIGNED ? 0 : 0x80808080u; // flipping these makes the bytes unsigned
const uint OUT = 0, IN = 1, OTHER = 2;

OUTPUT(0, uint, y_words);
OUTPUT(0, uvec4, y_quads);
INPUT(1, uint, x_words);
INPUT(1, uvec4, x_quads);
INPUT(2, uint, other_words);
INPUT(2, uvec4, other_quads);

#define HAS_FORM(slot, flag) ((FORMS >> LAP_FORM_BITS * slot & flag) != 0)
#define ZERO_BYTE(slot) (p.chain.zeros >> 8 * slot & 255u)
#define WORD_AT(slot, index) (slot == IN ? x_words[index] : other_words[index])

uint join_bytes(uvec4 bytes) {
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

// The numbers have to be ones that codes stand for.
uint encode(const uint slot, vec4 numbers) {
    return join_bytes(uvec4(numbers * (1.0 / p.chain.scales[slot]) + (float(ZERO_BYTE(slot)) + 0.5))) ^ SIGNS;
}

vec4 decode(const uint slot, uint word) {
    precise vec4 numbers = (vec4(uvec4(word ^ SIGNS) >> uvec4(0, 8, 16, 24) & 255u) - float(ZERO_BYTE(slot))) * p.chain.scales[slot];
    return numbers;
}

// The places past `count` repeat the last element.
uvec4 places_of(uint start, uint step, uint count) {
    return start + min(uvec4(0, 1, 2, 3), count - 1) * step;
}

uvec4 words_at(const uint slot, uvec4 places) {
    return uvec4(WORD_AT(slot, places.x), WORD_AT(slot, places.y), WORD_AT(slot, places.z), WORD_AT(slot, places.w));
}

uint held_codes(const uint slot, uint start, uint step, uint count) {
    if (HAS_FORM(slot, LAP_FORM_WIDE)) return WORD_AT(slot, start / 4);
    uvec4 places = places_of(start, step, count);
    return join_bytes(words_at(slot, places / 4) >> places % 4 * 8 & 255u);
}

vec4 held_floats(const uint slot, uint start, uint step, uint count) {
    if (HAS_FORM(slot, LAP_FORM_WIDE)) return F(slot == IN ? x_quads[start / 4] : other_quads[start / 4]);
    return F(words_at(slot, places_of(start, step, count)));
}

vec4 load_numbers(const uint slot, uint start, uint step, uint count) {
    if (HAS_FORM(slot, LAP_FORM_CODES)) return decode(slot, held_codes(slot, start, step, count));
    return held_floats(slot, start, step, count);
}

uint load_codes(const uint slot, uint start, uint step, uint count) {
    if (HAS_FORM(slot, LAP_FORM_CODES)) return held_codes(slot, start, step, count);
    return encode(slot, held_floats(slot, start, step, count));
}

// Shaders store only whole words, so an output of codes is always wide.
void store_numbers(uint start, uint count, vec4 numbers) {
    if (HAS_FORM(OUT, LAP_FORM_CODES)) {
        y_words[start / 4] = encode(OUT, numbers);
    } else if (HAS_FORM(OUT, LAP_FORM_WIDE)) {
        y_quads[start / 4] = BITS_OF(numbers);
    } else {
        [[unroll]] for (uint i = 0; i < 4; i++)
            if (i < count) y_words[start + i] = BITS_OF(numbers[i]);
    }
}
