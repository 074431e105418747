#include "verify/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void lap_reference_rewind(lap_reference *r) {
    for (size_t id = 0; r->written && id < r->stepped->range_count; id++) free(r->written[id]);
    free(r->written);
    *r = (lap_reference){.stepped = r->stepped, .pool = r->pool, .is_shaken = r->is_shaken};
}

void *lap_reference_contents(const lap_reference *r, const lap_live_range *range) {
    void *written = r->written ? r->written[range - r->stepped->ranges] : NULL;
    return written ? written : range->start;
}

static void fill(const lap_reference *r, lap_isolated_group *e) {
    lap_operands operands = lap_group_operands(&e->group);
    for (size_t i = 0; i < operands.count; i++) {
        lap_storage *storage = operands.values[i]->storage;
        const void *contents =
            lap_reference_contents(r, lap_stepped_range_of(r->stepped, e->origins[storage->id]));
        if (contents && !storage->is_input)
            memcpy(lap_isolated_at(e, e->before, storage), contents, storage->bytes);
        storage->is_input = contents != NULL;
    }
}

static lap_status keep_output(lap_reference *r, const lap_isolated_group *e, lap_error *error) {
    const lap_storage *output = lap_group_output(&e->group)->storage;
    void **kept = &r->written[r->stepped->range_ids[e->origins[output->id]->id]];
    if (!*kept) *kept = malloc(output->bytes);
    if (!*kept) return LAP_NO_MEMORY(error);
    memcpy(*kept, lap_isolated_at(e, e->expected, output), output->bytes);
    return LAP_OK;
}

static void drop_dead(lap_reference *r, const lap_isolated_group *e) {
    for (size_t i = 0; i < e->storage_count; i++) {
        size_t id = r->stepped->range_ids[e->origins[i]->id];
        if (r->done < r->stepped->ranges[id].dies) continue;
        free(r->written[id]);
        r->written[id] = NULL;
    }
}

lap_status lap_reference_advance(lap_reference *r, lap_isolated_group *e, lap_error *error) {
    const lap_group *group = &r->stepped->groups[r->done];
    const lap_backend *backend = lap_stepped_backend(r->stepped, group);
    double tolerance = lap_tolerance_in_run(backend->methods->kernel(backend, group).precision, group);
    lap_isolated_copy(group, e);
    LAP_TRY(lap_go_on(&backend->cancel, error));
    if (!r->written) r->written = calloc(r->stepped->range_count, sizeof *r->written);
    if (!r->written) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_isolated_lay_out(e, error));
    fill(r, e);
    LAP_TRY(lap_isolated_compute(e, r->pool, r->is_shaken ? tolerance : 0, &e->expected, error));
    LAP_TRY(keep_output(r, e, error));
    r->done++;
    r->tolerance = fmax(r->tolerance, tolerance);
    r->is_contested |= e->is_contested;
    drop_dead(r, e);
    return LAP_OK;
}

lap_status lap_reference_seek(lap_reference *r, size_t steps, lap_error *error) {
    if (r->done > steps) lap_reference_rewind(r);
    lap_status status = LAP_OK;
    while (status == LAP_OK && r->done < steps) {
        lap_isolated_group e;
        status = lap_reference_advance(r, &e, error);
        lap_isolated_free(&e);
    }
    return status;
}
