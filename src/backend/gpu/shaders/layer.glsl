// A convolution or a linear layer with packed weights (dispatch/filters.h), and a chain of maps. A thread computes four
// channels of PIXELS neighbouring pixels, QUADS quads of input channels at a time. Where there are too few outputs to
// fill the GPU, a team of threads splits the input channels. Define SUMS, the type of four sums, and ELEMENT_BYTES, of a
// weight.
#define PARAMS lap_layer_params
#include "window.glsl"
#include "chain.glsl"

layout(constant_id = LAP_TOKENS) const uint PIXELS = 1;
layout(constant_id = LAP_TEAM) const uint TEAM = 1;
layout(constant_id = LAP_QUADS) const uint QUADS = 1;
layout(constant_id = LAP_BIAS_STRIDE) const uint BIAS_STRIDE = 0;
layout(constant_id = LAP_HAS_BIAS) const bool HAS_BIAS = false;
layout(constant_id = LAP_DEPTHWISE) const bool DEPTHWISE = false;

const uint ITEMS = THREADS / TEAM;
#define MEMBER (TEAM > 1 ? THREAD / ITEMS : 0)
#define GROUP_INPUTS (DEPTHWISE ? 4 : p.group_inputs)
#define INPUT_QUADS ((GROUP_INPUTS + 3) / 4)

INPUT(3, uvec4, filters);
INPUT(4, float, bias);

shared SUMS posted[TEAM > 1 ? PIXELS * THREADS : 1];

uint panel; // where the thread's filters start
SUMS sums[PIXELS];
uint starts[PIXELS]; // of what the tap meets in the input
bool inside[PIXELS];

uvec4 panel_row(uint row) {
    return filters[panel + row * LAP_PANEL_QUADS];
}

// Adds the member's share of one tap, whose weights start at `row`.
void add_tap(uint row);
// The team's total, in units of the filters' scales.
vec4 numbers_of(SUMS total);

void main() {
    uint item = WORKGROUP * ITEMS + THREAD % ITEMS, tap_rows = INPUT_QUADS * ELEMENT_BYTES;
    uint width = DEPTHWISE ? p.channels : p.group_outputs, quads = (width + 3) / 4, all_quads = p.channels / width * quads;
    uint quad = item % all_quads, first = item / all_quads * PIXELS;
    uint channel_group = quad / quads, own = quad % quads * 4, channel = channel_group * width + own, count = width - own;
    panel = quad / LAP_PANEL_QUADS * (LAP_FILTER_HEADERS + TAPS * tap_rows) * LAP_PANEL_QUADS + quad % LAP_PANEL_QUADS;

    Pixel pixels[PIXELS];
    [[unroll]] for (uint i = 0; i < PIXELS; i++) {
        pixels[i] = find_pixel(min(first + i, p.pixels - 1));
        sums[i] = SUMS(0);
    }
    for (uint t = 0; t < TAPS; t++) {
        [[unroll]] for (uint i = 0; i < PIXELS; i++) {
            uvec3 place;
            inside[i] = meet(pixels[i], find_tap(t), false, place);
            starts[i] = at(p.x, pixels[i].image, DEPTHWISE ? channel : channel_group * GROUP_INPUTS, inside[i] ? place : uvec3(0));
        }
        add_tap(LAP_FILTER_HEADERS + t * tap_rows);
    }

    vec4 scales = F(panel_row(0)), biases = vec4(0);
    uvec4 places = places_of(p.bias_offset + channel * BIAS_STRIDE, BIAS_STRIDE, count);
    if (HAS_BIAS) biases = vec4(bias[places.x], bias[places.y], bias[places.z], bias[places.w]);
    if (TEAM > 1) {
        [[unroll]] for (uint i = 0; i < PIXELS; i++) posted[i * THREADS + THREAD] = sums[i];
        barrier();
    }
    // The members of a team finish different pixels.
    [[unroll]] for (uint turn = 0; turn < PIXELS; turn += TEAM) {
        uint i = turn + MEMBER, start = (first + i) * p.channels + channel;
        if (i >= PIXELS || first + i >= p.pixels) continue;
        SUMS total = TEAM > 1 ? SUMS(0) : sums[turn];
        for (uint k = 0; TEAM > 1 && k < TEAM; k++) total += posted[i * THREADS + k * ITEMS + THREAD % ITEMS];
        store_numbers(p.y_offset + start, count, run_chain(numbers_of(total) * scales + biases, other_at(start, 1, count)));
    }
}
