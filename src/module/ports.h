// Connects the inputs and outputs of a method's graph to a caller's arrays.
#ifndef LAP_MODULE_PORTS_H
#define LAP_MODULE_PORTS_H

#include "module/import.h"

typedef struct lap_method_call {
    const lap_method *method;
    const lap_array *inputs;
    size_t input_count;
    bool shapes_only; // the arrays have no data, and numbers are those that the method was exported with
    bool wide;        // as in lap_import_request; int64 inputs are then i64
} lap_method_call;

// Lives in the graph's arena.
typedef struct lap_ports {
    const lap_method *method;
    lap_arg *inputs; // numbers, and inputs of the graph
    size_t input_count;
    bool wide;
    lap_imported imported; // its tensors are contiguous outputs of the graph
    lap_array *outputs;
} lap_ports;

// Imports the method for inputs like the call's. The caller frees the graph even after a failure.
lap_status lap_ports_import(lap_import_scope *scope, const lap_method_call *call, lap_type cache_type,
                            lap_graph *graph, lap_ports *ports, lap_error *error);

// Fails unless the arrays are well formed, and as many as the method takes.
lap_status lap_check_arrays(const lap_method_info *method, const lap_array *inputs, size_t count,
                            lap_error *error);

// Whether all their int64 elements fit 32 bits, without which the import must be wide.
bool lap_arrays_are_narrow(const lap_array *arrays, size_t count);

// Whether the graph serves this call of its method too.
bool lap_ports_serve(const lap_ports *ports, const lap_method_call *call);

void lap_ports_fill(const lap_ports *ports, const lap_program *program, const lap_array *inputs);
// Points `outputs` at the results of a run.
void lap_ports_collect(const lap_ports *ports, const lap_program *program);

static inline size_t lap_array_bytes(const lap_array *array) {
    size_t bytes = lap_dtype_bytes(array->dtype);
    for (int32_t axis = 0; axis < array->rank; axis++) bytes *= (size_t)array->shape[axis];
    return bytes;
}

#endif
