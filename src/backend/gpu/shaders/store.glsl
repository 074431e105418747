// Writes floats, or a cache's elements, to binding 0.
layout(constant_id = LAP_CACHE) const uint CACHE = LAP_NO_ELEMENT;

OUTPUT(0, uint, y);

void store(uint index, float value) {
    y[index] = floatBitsToUint(value);
}

// In an f16 cache `index` is even.
void store_pair(uint index, vec2 pair) {
    if (CACHE == LAP_ELEMENT_F16) {
        y[index / 2] = to_halves(pair);
    } else {
        store(index, pair.x);
        store(index + 1, pair.y);
    }
}
