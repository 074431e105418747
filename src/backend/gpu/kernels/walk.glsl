// Where step `index` of a walk is in the output, in the two inputs, and in a third input with these strides.
uvec4 walk_to(uint index, uint third[LAP_WALK_AXES]) {
    uvec4 place = uvec4(p.walk.offset[0], p.walk.offset[1], p.walk.offset[2], 0);
    [[unroll]] for (uint axis = 0; axis < LAP_WALK_AXES; axis++) {
        uint own = index;
        if (axis < LAP_WALK_AXES - 1) {
            if (p.walk.size[axis] == 1) continue;
            index /= p.walk.size[axis];
            own -= index * p.walk.size[axis];
        }
        place += own * uvec4(p.walk.stride[axis], p.walk.stride[LAP_WALK_AXES + axis],
                             p.walk.stride[2 * LAP_WALK_AXES + axis], third[axis]);
    }
    return place;
}

uvec3 walk_to(uint index) {
    return walk_to(index, uint[](0, 0, 0, 0, 0)).xyz;
}
