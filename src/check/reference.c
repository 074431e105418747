#include "check/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void lap_reference_rewind(lap_reference *r) {
    for (size_t id = 0; r->written && id < r->course->track_count; id++) free(r->written[id]);
    free(r->written);
    *r = (lap_reference){.course = r->course, .pool = r->pool, .is_shaken = r->is_shaken};
}

void *lap_reference_contents(const lap_reference *r, const lap_track *track) {
    void *written = r->written ? r->written[track - r->course->tracks] : NULL;
    return written ? written : track->start;
}

static void fill(const lap_reference *r, lap_excerpt *e) {
    lap_operands operands = lap_step_operands(&e->step);
    for (size_t i = 0; i < operands.count; i++) {
        lap_storage *storage = operands.values[i]->storage;
        const void *contents =
            lap_reference_contents(r, lap_course_track(r->course, e->origins[storage->id]));
        if (contents && !storage->is_input)
            memcpy(lap_excerpt_at(e, e->before, storage), contents, storage->bytes);
        storage->is_input = contents != NULL;
    }
}

static lap_status keep_output(lap_reference *r, const lap_excerpt *e, lap_error *error) {
    const lap_storage *output = lap_step_output(&e->step)->storage;
    void **kept = &r->written[r->course->track_ids[e->origins[output->id]->id]];
    if (!*kept) *kept = malloc(output->bytes);
    if (!*kept) return LAP_NO_MEMORY(error);
    memcpy(*kept, lap_excerpt_at(e, e->expected, output), output->bytes);
    return LAP_OK;
}

static void drop_dead(lap_reference *r, const lap_excerpt *e) {
    for (size_t i = 0; i < e->storage_count; i++) {
        size_t id = r->course->track_ids[e->origins[i]->id];
        if (r->done < r->course->tracks[id].dies) continue;
        free(r->written[id]);
        r->written[id] = NULL;
    }
}

lap_status lap_reference_step(lap_reference *r, lap_excerpt *e, lap_error *error) {
    const lap_step *step = &r->course->steps[r->done];
    const lap_backend *backend = lap_course_backend(r->course, step);
    const char *kernel = backend->methods->kernel(backend, step);
    double tolerance = lap_tolerance_in_run(kernel ? kernel : "", step);
    lap_excerpt_copy(step, e);
    LAP_TRY(lap_go_on(&backend->cancel, error));
    if (!r->written) r->written = calloc(r->course->track_count, sizeof *r->written);
    if (!r->written) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_excerpt_lay_out(e, error));
    fill(r, e);
    LAP_TRY(lap_excerpt_compute(e, r->pool, r->is_shaken ? tolerance : 0, &e->expected, error));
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
        lap_excerpt e;
        status = lap_reference_step(r, &e, error);
        lap_excerpt_free(&e);
    }
    return status;
}
