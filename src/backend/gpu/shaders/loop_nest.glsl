// The offsets of iteration `index` of a loop nest: in the output, in the two inputs, and in a third input with these
// strides.
uvec4 nest_at(uint index, uint third[LAP_NEST_AXES]) {
    uvec4 place = uvec4(p.nest.offset[0], p.nest.offset[1], p.nest.offset[2], 0);
    [[unroll]] for (uint axis = 0; axis < LAP_NEST_AXES; axis++) {
        uint own = index;
        if (axis < LAP_NEST_AXES - 1) {
            if (p.nest.size[axis] == 1) continue;
            index /= p.nest.size[axis];
            own -= index * p.nest.size[axis];
        }
        place += own * uvec4(p.nest.stride[axis], p.nest.stride[LAP_NEST_AXES + axis],
                             p.nest.stride[2 * LAP_NEST_AXES + axis], third[axis]);
    }
    return place;
}

uvec3 nest_at(uint index) {
    return nest_at(index, uint[](0, 0, 0, 0, 0)).xyz;
}
