// What a bundle and a contest need of an executor.
#ifndef LAP_MODULE_EXECUTOR_H
#define LAP_MODULE_EXECUTOR_H

#include "module/checkpoint.h"
#include "module/ports.h"

typedef struct lap_compiled {
    lap_program *program;
    lap_ports ports;
    lap_checkpoint checkpoint;
} lap_compiled;

// One with a module and an open choice is ready. Its first run starts it, if nothing else has.
struct lap_executor {
    const lap_module *module;
    lap_choice choice;
    lap_type cache_type;
    lap_engine engine;
    lap_context_info info;
    LAP_LIST(lap_compiled) kept; // the latest first
    bool fitted;                 // to the device's memory, by its first graph
    bool has_state;              // that a run has left, and that cannot be made again
    bool stays_wide;             // since its state has been widened
};

// Opens the device.
lap_status lap_executor_start(lap_executor *executor, lap_error *error);
void lap_executor_close(lap_executor *executor);

// lap_executor_run, on arrays that have been checked. The module need not list the method.
lap_status lap_executor_call(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                             size_t input_count, const lap_array **outputs, size_t *output_count,
                             lap_error *error);

// Frees the method's programs.
void lap_executor_forget(lap_executor *executor, const lap_pte_method *method);

#endif
