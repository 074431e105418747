#include "llm/programs.h"

#include <string.h>

static bool same_step(lap_batch a, lap_batch b) {
    return a.tokens == b.tokens && a.kv_length == b.kv_length && a.rows == b.rows && a.greedy == b.greedy &&
           a.candidates.chunks == b.candidates.chunks && a.candidates.width == b.candidates.width;
}

static void drop(lap_programs *programs, size_t index) {
    lap_step_program *item = &programs->items[index];
    lap_program_free(item->program);
    programs->count--;
    memmove(item, item + 1, (programs->count - index) * sizeof *item);
}

// A program with many rows of logits holds megabytes for them, so only one such is kept.
static void make_room(lap_programs *programs, lap_batch step) {
    for (size_t i = programs->count; i-- > 0;)
        if (step.rows > 1 && programs->items[i].step.rows > 1) drop(programs, i);
    if (programs->count == LAP_KEPT_PROGRAMS) drop(programs, programs->count - 1);
}

static lap_status append(lap_programs *programs, lap_setup *setup, lap_step_request request,
                         lap_error *error) {
    lap_step_graph built = {0};
    LAP_TRY(lap_setup_build(setup, request, &built, error));
    lap_program *program;
    LAP_TRY(lap_program_create(&setup->engine.runtime, &built.graph, &program, error));
    programs->items[programs->count++] =
        (lap_step_program){request.step, program, built.ports, built.checks, built.single_use};
    return LAP_OK;
}

lap_status lap_programs_get(lap_programs *programs, lap_setup *setup, lap_step_request request,
                            const lap_step_program **program, lap_error *error) {
    // Without a cache each step is longer than the last, so its program is of no more use either.
    if (programs->count && (programs->items[0].single_use ||
                            (!setup->cached && !same_step(programs->items[0].step, request.step))))
        drop(programs, 0);
    size_t index = 0;
    while (index < programs->count && !same_step(programs->items[index].step, request.step)) index++;
    if (index == programs->count) {
        make_room(programs, request.step);
        index = programs->count;
        LAP_TRY(append(programs, setup, request, error));
    }
    lap_step_program found = programs->items[index];
    memmove(programs->items + 1, programs->items, index * sizeof found);
    programs->items[0] = found;
    *program = &programs->items[0];
    return LAP_OK;
}

lap_status lap_step_program_run(const lap_step_program *ready, lap_step_request request, void **result,
                                lap_error *error) {
    const lap_transformer_ports *ports = &ready->ports;
    int32_t *ids = lap_program_memory(ready->program, &ports->ids);
    int32_t *positions = lap_program_memory(ready->program, &ports->position);
    memcpy(ids, request.ids, (size_t)request.step.tokens * sizeof *ids);
    for (int32_t i = 0; i < ports->position.shape.size[0]; i++) positions[i] = request.position + i;
    *result = request.step.rows ? lap_program_memory(ready->program, &ports->result) : NULL;
    return lap_run_checked(ready->program, ready->checks, error);
}

void lap_programs_free(lap_programs *programs) {
    while (programs->count) drop(programs, programs->count - 1);
}
