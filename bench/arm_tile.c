// Multiplies one tile of quantized weights, for arm_estimates.py to trace. Takes a type, digits and tokens.
#include <stdalign.h>
#include <stdlib.h>
#include <strings.h>

#include "backend/cpu/microkernels/integers.h"

enum { SUB_BLOCKS = COLUMNS / LAP_SUB_BLOCK, MOST_TOKENS = 2 * LAP_MICROTILE_TOKENS };

// The loops take the same path whatever the numbers are.
static uint8_t panels[LAP_TILE_ROWS * COLUMNS * 2];
static lap_activation_block token[SUB_BLOCKS];
static lap_activation_tile microtiles[MOST_TOKENS / LAP_MICROTILE_TOKENS * SUB_BLOCKS];
static alignas(64) float sums[MOST_TOKENS][LAP_TILE_ROWS];

int main(int argc, char **argv) {
    if (argc != 4) return EXIT_FAILURE;
    lap_type type = 0;
    while (type < LAP_TYPE_COUNT && strcasecmp(lap_types[type].name, argv[1]) != 0) type++;
    size_t digits = strtoul(argv[2], NULL, 10), tokens = strtoul(argv[3], NULL, 10);
    if (type == LAP_TYPE_COUNT || tokens > MOST_TOKENS) return EXIT_FAILURE;
    lap_panel_tile tile = {type,       panels, LAP_TILE_ROWS, lap_panel_row_bytes(type, COLUMNS),
                           SUB_BLOCKS, digits};
    if (tokens == 1)
        LOOPS.gemv(&tile, token, sums[0]);
    else
        LOOPS.gemm(&tile, microtiles, tokens / LAP_MICROTILE_TOKENS, sums);
    return EXIT_SUCCESS;
}
