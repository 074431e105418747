// A 64 by 64 tile of a product, by a workgroup of 128, 16 terms at a time. A thread fetches from one row of the left
// operand and one column of the right, and adds up 8 rows by 4 columns. The includer defines these three:
float left_at(uint k);  // in row LEFT_ROW of the tile
float right_at(uint k); // in column RIGHT_COLUMN
void store(uint row, uint column, float sum);

#define LEFT_ROW (THREAD / 2)
#define RIGHT_COLUMN (THREAD % 64)

shared vec4 shared_left[4][64];  // [k / 4][row]
shared vec4 shared_right[4][64]; // [k / 4][column]

void multiply_tile(uint terms) {
    uint rows = THREAD / 16 * 8, columns = THREAD % 16;
    vec4 sums[8];
    [[unroll]] for (uint i = 0; i < 8; i++) sums[i] = vec4(0);
    for (uint first = 0; first < terms; first += 16) {
        for (uint i = 0; i < 2; i++) {
            uint left_slice = THREAD % 2 * 2 + i, right_slice = THREAD / 64 * 2 + i;
            vec4 left = vec4(0), right = vec4(0);
            [[unroll]] for (uint k = 0; k < 4; k++) {
                if (first + left_slice * 4 + k < terms) left[k] = left_at(first + left_slice * 4 + k);
                if (first + right_slice * 4 + k < terms) right[k] = right_at(first + right_slice * 4 + k);
            }
            shared_left[left_slice][LEFT_ROW] = left;
            shared_right[right_slice][RIGHT_COLUMN] = right;
        }
        barrier();
        for (uint slice = 0; slice < 4; slice++) {
            mat4 right;
            [[unroll]] for (uint j = 0; j < 4; j++) right[j] = shared_right[slice][columns + 16 * j];
            [[unroll]] for (uint i = 0; i < 8; i++) sums[i] += shared_left[slice][rows + i] * right;
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 32; i++) store(rows + i / 4, columns + 16 * (i % 4), sums[i / 4][i % 4]);
}
