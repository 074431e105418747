// Where the tokens are, in either form of graph/positions.h. This is data, so that one recording serves every position.
layout(constant_id = LAP_NO_POSITIONS) const bool NO_POSITIONS = false;
layout(constant_id = LAP_PER_TOKEN) const bool PER_TOKEN = false;
layout(constant_id = LAP_RING_ROWS) const uint RING_ROWS = 0;

layout(binding = LAP_MAX_BINDINGS) uniform Position {
    uvec4 position_words[PER_TOKEN ? LAP_TOKEN_TABLES_BYTES / 16 : LAP_UNIFORM_BYTES / 16];
};

const uint POSITION = 0, SLOT = 1, SEQUENCE = 2, LENGTH = 3; // the fields of a lap_token_place

uint position_word(uint index) {
    return position_words[index / 4][index % 4];
}

uint token_field(uint token, uint field) {
    return position_word(p.position + token * 4 + field);
}

uint position_of(uint token) {
    return PER_TOKEN ? token_field(token, POSITION) : position_word(p.position) + token;
}

uint rope_row(uint token) {
    return NO_POSITIONS ? token : position_of(token);
}

// The row of a position, in the compact form.
uint wrapped(uint position) {
    return RING_ROWS == 0 ? position : position % (RING_ROWS == 0 ? 1 : RING_ROWS);
}

uint slot_of(uint token) {
    return PER_TOKEN ? token_field(token, SLOT) : wrapped(position_of(token));
}
