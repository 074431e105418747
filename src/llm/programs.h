// The programs of the steps that a context ran last, kept so that running one again only replays it.
#ifndef LAP_LLM_PROGRAMS_H
#define LAP_LLM_PROGRAMS_H

#include "llm/setup.h"

typedef struct lap_step_program {
    lap_batch step;
    lap_program *program;
    lap_transformer_ports ports;
    const lap_range_check *checks;
    bool single_use;
} lap_step_program;

enum { LAP_KEPT_PROGRAMS = 8 };

// Zeroed, it is empty and ready.
typedef struct lap_programs {
    lap_step_program items[LAP_KEPT_PROGRAMS]; // the most recently used first
    size_t count;
} lap_programs;

// Finds or makes the step's program, which is valid until the next call.
lap_status lap_programs_get(lap_programs *programs, lap_setup *setup, lap_step_request request,
                            const lap_step_program **program, lap_error *error);
// Runs it, and points `result` at the program's memory, if the step has one.
lap_status lap_step_program_run(const lap_step_program *ready, lap_step_request request, void **result,
                                lap_error *error);
void lap_programs_free(lap_programs *programs);

#endif
