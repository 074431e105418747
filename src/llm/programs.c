#include "llm/programs.h"

#include <string.h>

static bool same_step(lap_llama_step a, lap_llama_step b) {
    return a.tokens == b.tokens && a.visible == b.visible && a.rows == b.rows && a.greedy == b.greedy;
}

static void drop(lap_programs *programs, size_t index) {
    lap_step_program *item = &programs->items[index];
    lap_program_free(item->program);
    programs->count--;
    memmove(item, item + 1, (programs->count - index) * sizeof *item);
}

// A program with many rows of logits holds megabytes for them, so only one such is kept.
static void make_room(lap_programs *programs, lap_llama_step step) {
    for (size_t i = programs->count; i-- > 0;)
        if (step.rows > 1 && programs->items[i].step.rows > 1) drop(programs, i);
    if (programs->count == LAP_KEPT_PROGRAMS) drop(programs, programs->count - 1);
}

static lap_status append(lap_programs *programs, const lap_setup *setup, lap_llama_step step,
                         lap_error *error) {
    lap_graph graph = {0};
    lap_llama_ports ports = lap_llama_build(&graph, &setup->llama, step);
    lap_program *program;
    LAP_TRY(lap_program_create(&setup->runtime, &graph, &program, error));
    programs->items[programs->count++] = (lap_step_program){
        .step = step,
        .program = program,
        .ids = lap_program_memory(program, &ports.ids),
        .position = lap_program_memory(program, &ports.position),
        .result = step.rows ? lap_program_memory(program, &ports.result) : NULL,
    };
    return LAP_OK;
}

lap_status lap_programs_get(lap_programs *programs, const lap_setup *setup, lap_llama_step step,
                            const lap_step_program **program, lap_error *error) {
    size_t index = 0;
    while (index < programs->count && !same_step(programs->items[index].step, step)) index++;
    if (index == programs->count) {
        make_room(programs, step);
        index = programs->count;
        LAP_TRY(append(programs, setup, step, error));
    }
    lap_step_program found = programs->items[index];
    memmove(programs->items + 1, programs->items, index * sizeof found);
    programs->items[0] = found;
    *program = &programs->items[0];
    return LAP_OK;
}

void lap_programs_free(lap_programs *programs) {
    while (programs->count) drop(programs, programs->count - 1);
}
