// Runs the instructions of an ExecuTorch method, from its inputs to its outputs, on values of a graph.
#ifndef LAP_IMPORT_INTERPRETER_H
#define LAP_IMPORT_INTERPRETER_H

#include "format/pte.h"
#include "import/core/importer.h"

// What a method says of one of its values.
lap_declaration lap_pte_declaration(const lap_pte_value *value);

// As lap_program_format's `import`. The method's body is a lap_pte_method.
lap_arg lap_interpret(lap_importer *importer, const lap_method *method, const lap_arg *inputs);

#endif
