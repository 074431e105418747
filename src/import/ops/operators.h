// The lowerings that all program formats share. They have the names and the arguments of PyTorch's
// operators, so another format translates each of its own into one or a few calls of these.
#ifndef LAP_IMPORT_OPERATORS_H
#define LAP_IMPORT_OPERATORS_H

#include "import/core/lowering.h"

// NULL if there is none.
const lap_operator *lap_find_shared_operator(const char *name);

// The same for one table, which ends with a zeroed row.
const lap_operator *lap_find_in_table(const lap_operator *table, const char *name);

#endif
