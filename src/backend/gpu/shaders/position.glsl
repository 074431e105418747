// The position of the first token. It is data, so that one recording serves every position.
layout(binding = LAP_MAX_BINDINGS) uniform Position {
    uvec4 position_words[LAP_UNIFORM_BYTES / 16];
};

layout(constant_id = LAP_BY_TOKEN) const bool BY_TOKEN = false;

uint first_position() {
    return position_words[p.position / 4][p.position % 4];
}

uint rope_row(uint token) {
    return BY_TOKEN ? token : first_position() + token;
}
