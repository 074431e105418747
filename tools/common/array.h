// What the programs need to know about arrays and methods.
#ifndef LAP_TOOLS_ARRAY_H
#define LAP_TOOLS_ARRAY_H

#include "base/arena.h"
#include "base/error.h"
#include "lapilli/module.h"

// Both are SIZE_MAX if the answer does not fit.
size_t lap_array_count(const lap_array *array);
size_t lap_array_bytes(const lap_array *array);

typedef struct lap_array_text {
    char text[128];
} lap_array_text;

// "float32[1, 3]". Use the text within the expression that made it.
lap_array_text lap_array_type(const lap_array *array);

// Copy elements between the row-major array and memory that holds its axes in `order`, outermost first.
// NULL is row-major.
void lap_array_gather(const lap_array *array, const int *order, const void *memory, void *elements);
void lap_array_scatter(const lap_array *array, const int *order, void *memory);

// These replace the data with a copy in the arena: bfloat16 as float32, and float32 as the nearest bfloat16.
lap_status lap_array_widen(lap_arena *arena, lap_array *array, lap_error *error);
lap_status lap_array_narrow(lap_arena *arena, lap_array *array, lap_error *error);

// The method's inputs at their largest shapes, with 1 in every element.
lap_status lap_inputs_of_ones(lap_arena *arena, const lap_method_info *method, lap_array **inputs,
                              lap_error *error);

// The same, with seeded elements: floats from -1 to 1, and otherwise 0 or 1, which most indices may be. Plain
// numbers stay 1.
lap_status lap_inputs_at_random(lap_arena *arena, const lap_method_info *method, lap_array **inputs,
                                lap_error *error);

// The method that lap_executor_run takes for this name. The failure lists the methods that there are.
lap_status lap_method_find(const lap_module *module, const char *name, const lap_method_info **method,
                           lap_error *error);

#endif
