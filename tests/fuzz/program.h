// Opens a program, and imports each of its methods, delegates included. What is small enough also runs, on
// the CPU, with int64 in 32 bits and then in 64.
#ifndef FUZZ_PROGRAM_H
#define FUZZ_PROGRAM_H

#include <stdlib.h>

#include "base/arith.h"
#include "fuzz.h"
#include "import/core/evaluate.h"
#include "module/executor.h"

// A sound program may be as large as it likes, but that finds no faults.
#define MAX_BYTES (64 * LAP_MIB)
#define MAX_COST 1e7

enum { MAX_METHODS = 8, MAX_INPUTS = 64 };

static bool is_small(const lap_graph *graph) {
    double cost = 0, bytes = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) cost += lap_node_cost(&graph->nodes.items[i]);
    for (size_t i = 0; i < graph->storages.count; i++) bytes += (double)graph->storages.items[i]->bytes;
    return cost < MAX_COST && bytes < MAX_BYTES;
}

static void run(lap_executor *executor, const lap_method *method, const lap_method_info *info, bool wide) {
    static const int64_t zeros[1 << 16];
    lap_array inputs[MAX_INPUTS];
    if (info->input_count > MAX_INPUTS) return;
    for (size_t i = 0; i < info->input_count; i++) {
        double elements = 1;
        inputs[i] = info->inputs[i];
        inputs[i].data = zeros;
        for (int axis = 0; axis < inputs[i].rank; axis++) elements *= (double)inputs[i].shape[axis];
        if (elements * sizeof *zeros > sizeof zeros) return;
    }
    lap_graph graph = {0};
    lap_ports ports;
    lap_program *program = NULL;
    lap_error error;
    lap_method_call call = {method, inputs, info->input_count, .wide = wide};
    bool overflowed;
    if (lap_ports_import(&executor->imports, &call, LAP_F32, &graph, &ports, &error) == LAP_OK &&
        is_small(&graph) &&
        lap_program_create(&executor->session.runtime, &graph, &program, &error) == LAP_OK) {
        lap_ports_fill(&ports, program, inputs);
        if (lap_check_inputs(program, ports.imported.checks, &overflowed, &error) == LAP_OK &&
            lap_program_run(program, &error) == LAP_OK &&
            lap_check_results(program, ports.imported.checks, &overflowed, &error) == LAP_OK)
            lap_ports_collect(&ports, program);
    }
    lap_program_free(program);
    lap_graph_free(&graph);
}

// The ending of `name` gives the format of data that has lost its mark.
static int fuzz_program(const char *name, const uint8_t *data, size_t size) {
    lap_module *module;
    lap_error error;
    // From a file, because importing drops the pages of weights that it has read.
    if (lap_module_open(fuzz_write(name, data, size), NULL, &module, &error) != LAP_OK) return 0;
    lap_executor *executor;
    lap_context_options options = {.size = sizeof options, .device = "cpu", .threads = 1};
    if (lap_executor_create(module, &options, &executor, &error) != LAP_OK) abort();
    for (int wide = 0; wide < 2; wide++)
        for (size_t i = 0; i < LAP_MIN(module->file.method_count, MAX_METHODS); i++)
            run(executor, &module->file.methods[i], &module->infos[i], wide);
    lap_executor_free(executor);
    lap_module_close(module);
    return 0;
}

#endif
