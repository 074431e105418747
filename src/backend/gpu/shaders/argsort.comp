#version 450
// Rank sort: a thread counts the elements that go before its own. MODE asks for descending order.
#include "line.glsl"

int key(uint i) {
    return MODE != 0 ? ~order_of(X(i)) : order_of(X(i));
}

void main() {
    uint own, rank = 0;
    if (!take_place(p.input_size, own)) return;
    for (uint i = 0; i < p.input_size; i++) rank += uint(key(i) < key(own) || key(i) == key(own) && i < own);
    Y(rank) = own;
}
