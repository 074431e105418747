#include "backend/cpu/ops/chain.h"

#include <math.h>
#include <string.h>

#include "backend/quantized.h"

lap_coding lap_coding_of(const lap_cpu_isa *isa, const lap_quant_params *quant) {
    int32_t shift = lap_code_shift(quant, isa->integers->int8->codes);
    return (lap_coding){quant->scale, quant->zero_point + shift, quant->low + shift, quant->high + shift};
}

lap_elements lap_elements_of(const lap_cpu_call *call, const lap_value *x) {
    const lap_storage *storage = x->storage;
    if (!storage->codes) return (lap_elements){.data = lap_cpu_at(call, x, 0, 0)};
    return (lap_elements){(char *)call->memory[storage->id] + x->offset,
                          lap_coding_of(call->isa, &storage->quant)};
}

// Rows are often too short to be worth a call.
void lap_copy_codes(lap_plane y, lap_plane x, size_t rows, size_t columns) {
    enum { PIECE = 16, LONG_ROW = 256 };
    bool is_dense = y.across == 1 && x.across == 1;
    for (int64_t i = 0; i < (int64_t)rows; i++) {
        char *to = (char *)y.data + i * y.down;
        const char *from = (const char *)x.data + i * x.down;
        size_t done = 0;
        if (is_dense && columns >= LONG_ROW) memcpy(to, from, done = columns);
        for (; is_dense && done + PIECE <= columns; done += PIECE) memcpy(to + done, from + done, PIECE);
        for (int64_t j = (int64_t)done; j < (int64_t)columns; j++) to[j * y.across] = from[j * x.across];
    }
}

lap_plane lap_load_tile(const lap_cpu_isa *isa, lap_elements x, lap_tile tile, float *buffer) {
    lap_plane from = lap_plane_of(x, tile), to = {buffer, (int64_t)tile.columns, 1};
    if (!x.coding.scale) {
        if (tile.across == 0 || tile.across == 1) return from;
        isa->copy(to, LAP_F32, from, tile.rows, tile.columns);
        return to;
    }
    uint8_t bytes[LAP_TILE_ELEMENTS + LAP_CODES_SLACK];
    if (tile.down == 0) to.down = 0, tile.rows = 1;
    if (tile.across != 1) {
        lap_plane dense = {bytes, to.down, 1};
        lap_copy_codes(dense, from, tile.rows, tile.columns);
        from = dense;
    }
    isa->integers->int8->decode(to, x.coding, from, tile.rows, tile.columns);
    return to;
}

void lap_store_tile(const lap_cpu_isa *isa, lap_elements y, lap_tile tile, lap_plane x) {
    lap_plane to = lap_plane_of(y, tile);
    if (!y.coding.scale) {
        if (to.data != x.data) isa->copy(to, LAP_F32, x, tile.rows, tile.columns);
        return;
    }
    uint8_t bytes[LAP_TILE_ELEMENTS];
    lap_plane dense = tile.across == 1 ? to : (lap_plane){bytes, (int64_t)tile.columns, 1};
    isa->integers->int8->encode(dense, y.coding, x, tile.rows, tile.columns);
    if (tile.across != 1) lap_copy_codes(to, dense, tile.rows, tile.columns);
}

lap_chain lap_chain_of(const lap_cpu_call *call, size_t first) {
    lap_chain chain = {call, call->group->slots + LAP_MAX_PROLOGUES + 1 + first, 0,
                       lap_elements_of(call, lap_group_output(call->group))};
    for (; chain.maps[chain.count]; chain.count++) {
        if (!chain.y.coding.scale) continue;
        lap_requantization end = lap_find_requantization(chain.maps + chain.count, -INFINITY, INFINITY);
        if (!end.count || chain.maps[chain.count + end.count]) continue;
        chain.y.coding.low += end.low - end.quant.low;
        chain.y.coding.high += end.high - end.quant.high;
        break;
    }
    return chain;
}

void lap_chain_run(const lap_chain *chain, lap_plane x, lap_tile tile, float *buffer) {
    const lap_cpu_call *call = chain->call;
    if (tile.across == 1 && tile.down == (int64_t)tile.columns && x.across == 1 && x.down == tile.down) {
        tile.columns *= tile.rows;
        tile.rows = 1;
    }
    lap_plane dense = {buffer, (int64_t)tile.columns, 1};
    for (size_t i = 0; i < chain->count; i++) {
        const lap_node *const *map = &chain->maps[i];
        bool ends = i + 1 == chain->count && !chain->y.coding.scale && tile.across == 1;
        lap_plane planes[] = {ends ? lap_plane_of(chain->y, tile) : dense, x, x};
        lap_tile_buffer spare;
        if (map[0]->input_count == 2) {
            const lap_value *other = lap_other_input(map[0], map[-1]); // the slot before the first is main's
            lap_tile where = lap_is_one_number(other) ? (lap_tile){.rows = 1, .columns = 1} : tile;
            lap_plane *plane = &planes[1 + (other - map[0]->inputs)];
            *plane = lap_load_tile(call->isa, lap_elements_of(call, other), where, spare.data);
            plane->across = where.across != 0;
        }
        call->isa->map(*map, planes, tile.rows, tile.columns);
        x = planes[0];
    }
    if (x.across != 1) {
        call->isa->copy(dense, LAP_F32, x, tile.rows, tile.columns);
        x = dense;
    }
    lap_store_tile(call->isa, chain->y, tile, x);
}

void lap_chain_run_from(const lap_chain *chain, lap_elements x, lap_tile tile, float *buffer) {
    const lap_cpu_isa *isa = chain->call->isa;
    lap_tile dense = {0, (int64_t)tile.columns, 1, tile.rows, tile.columns};
    if (x.coding.scale && !chain->count && !chain->y.coding.scale && tile.across == 1)
        isa->integers->int8->decode(lap_plane_of(chain->y, tile), x.coding, lap_plane_of(x, dense), tile.rows,
                                    tile.columns);
    else
        lap_chain_run(chain, lap_load_tile(isa, x, dense, buffer), tile, buffer);
}
