// Finds what a program has that cannot be imported, without importing it.
#ifndef LAP_IMPORT_CHECK_H
#define LAP_IMPORT_CHECK_H

#include "format/pte.h"

// Fails unless the methods have only tensors, operators and delegates that can be imported.
lap_status lap_check_methods(const lap_pte_method *methods, size_t count, lap_error *error);

#endif
