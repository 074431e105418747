#include "backend/cpu/ops/lookup.h"

#include "graph/usage.h"

// An epilogue can read `x` again, as the product in a SiLU does, where the first map takes it in order too.
static bool is_source(const lap_node *const *maps, size_t i, const lap_value *input, const lap_storage *x) {
    if (input->storage != x) return false;
    int first = maps[0]->inputs[0].storage != x;
    if (i == 0) return lap_value_is_same(input, &maps[0]->inputs[first]);
    return lap_maps_in_order(maps[0], first) && !lap_is_one_number(input);
}

// How many maps a table can stand for.
static size_t count_maps(const lap_node *const *maps, const lap_storage *x) {
    size_t count = 0;
    for (size_t i = 0; maps[i]; i++) {
        for (const lap_value *input = maps[i]->inputs; input < maps[i]->inputs + maps[i]->input_count;
             input++) {
            bool is_chained = i > 0 && input->storage == maps[i - 1]->output.storage;
            bool is_number = lap_is_one_number(input) && input->storage->kind == LAP_CONSTANT;
            if (input->type != LAP_F32 || !(is_chained || is_number || is_source(maps, i, input, x)))
                return count;
        }
        if (maps[i]->output.type == LAP_F32 && lap_quant_is_bytes(&maps[i]->output.storage->quant))
            count = i + 1;
    }
    return count;
}

lap_lookup lap_lookup_of(const lap_cpu_call *call, const lap_node *const *maps, const lap_storage *x,
                         lap_coding coding) {
    const lap_int8_loops *loops = call->isa->integers->int8;
    lap_lookup lookup = {.count = coding.scale ? count_maps(maps, x) : 0};
    if (!lookup.count) return lookup;
    float source[LAP_BYTE_VALUES], results[LAP_BYTE_VALUES];
    for (int i = 0; i < LAP_BYTE_VALUES; i++)
        source[i] = (float)((loops->codes == LAP_SIGNED_CODES ? (int8_t)i : i) - coding.zero) * coding.scale;
    lap_plane result = {source, 0, 1};
    for (size_t i = 0; i < lookup.count; i++) {
        if (maps[i]->function == LAP_FN_COPY) continue;
        lap_plane planes[1 + LAP_MAX_INPUTS] = {{results, 0, 1}};
        for (int k = 0; k < maps[i]->input_count; k++) {
            const lap_value *input = &maps[i]->inputs[k];
            planes[1 + k] = input->storage->kind == LAP_CONSTANT
                                ? (lap_plane){lap_cpu_at(call, input, 0, 0), 0, 0}
                            : input->storage == x ? (lap_plane){source, 0, 1}
                                                  : result;
        }
        call->isa->map(maps[i], planes, 1, LAP_BYTE_VALUES);
        result = planes[0];
    }
    lookup.coding = lap_coding_of(call->isa, &maps[lookup.count - 1]->output.storage->quant);
    loops->encode((lap_plane){lookup.table, 0, 1}, lookup.coding, result, 1, LAP_BYTE_VALUES);
    for (int32_t code = coding.low; code <= coding.high; code++)
        lookup.changes |= lookup.table[(uint8_t)code] != (uint8_t)code;
    return lookup;
}

// Short rows would leave most of a vector idle, so they are joined first.
static void look_up(const lap_cpu_isa *isa, const lap_lookup *lookup, lap_plane y, lap_plane x, size_t rows,
                    size_t columns) {
    alignas(LAP_CACHE_LINE) uint8_t bytes[LAP_TILE_ELEMENTS + LAP_CODES_SLACK];
    lap_plane dense = {bytes, (int64_t)columns, 1};
    bool is_short = columns <= isa->lanes;
    if (lookup->changes && is_short && x.down != dense.down) {
        lap_copy_codes(dense, x, rows, columns);
        x = dense;
    }
    if (lookup->changes) {
        lap_plane to = is_short && y.down != dense.down ? dense : y;
        isa->integers->int8->look_up(to, lookup->table, x, rows, columns);
        x = to;
    }
    if (x.data != y.data) lap_copy_codes(y, x, rows, columns);
}

void lap_lookup_run(const lap_lookup *lookup, const lap_chain *chain, lap_plane x, lap_tile tile) {
    const lap_cpu_isa *isa = chain->call->isa;
    if (!*chain->maps && chain->y.coding.scale && tile.across == 1) {
        look_up(isa, lookup, lap_plane_of(chain->y, tile), x, tile.rows, tile.columns);
        return;
    }
    lap_tile_buffer floats;
    alignas(LAP_CACHE_LINE) uint8_t bytes[LAP_TILE_ELEMENTS + LAP_CODES_SLACK];
    lap_elements codes = {(char *)bytes, lookup->coding};
    lap_tile dense = {0, (int64_t)tile.columns, 1, tile.rows, tile.columns};
    look_up(isa, lookup, lap_plane_of(codes, dense), x, tile.rows, tile.columns);
    lap_chain_run_from(chain, codes, tile, floats.data);
}
