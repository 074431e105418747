#include "base/arith.h"
#include "compile/passes.h"
#include "compile/patterns/patterns.h"

lap_status lap_recognise(lap_graph *graph, lap_error *error) {
    static lap_rule *const rules[] = {lap_skip_copies,    lap_update_in_place, lap_find_layer,
                                      lap_find_attention, lap_find_rotation,   lap_skip_copies,
                                      lap_absorb_copy,    lap_buffer_state};
    for (size_t i = 0; i < LAP_COUNT(rules); i++) {
        LAP_TRY(lap_rewrite(graph, rules[i], &(lap_shared){0}, error));
        LAP_TRY(lap_prune(graph, error));
    }
    return LAP_OK;
}
