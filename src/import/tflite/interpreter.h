// Lowers the operators of a subgraph, one after another.
#ifndef LAP_IMPORT_TFLITE_INTERPRETER_H
#define LAP_IMPORT_TFLITE_INTERPRETER_H

#include "import/tflite/node.h"

enum { LAP_TFL_MAX_DEPTH = 16 }; // of subgraphs that call each other

// The contents of a program file.
typedef struct lap_tfl_program {
    lap_tflite model;
    const lap_tfl_kind **kinds; // for each of its codes
} lap_tfl_program;

// What the subgraphs of one import share.
typedef struct lap_tfl_run {
    lap_importer *importer;
    const lap_tfl_program *program;
    int depth;
    bool initializes;                   // it is in the subgraph that gives the variables their first values
    struct lap_tfl_variable *variables; // a linked list
} lap_tfl_run;

// Takes the elements of the subgraph's inputs, and gives the list of those of its outputs.
lap_arg lap_tfl_interpret(lap_tfl_run *run, const lap_tflite_subgraph *subgraph, const lap_arg *inputs,
                          size_t count);

#endif
