// Memory straight from the system: zeroed, and costing nothing until it is touched.
#ifndef LAP_BACKEND_CPU_PAGES_H
#define LAP_BACKEND_CPU_PAGES_H

#include "base/error.h"

// Zeroed, it is empty.
typedef struct lap_pages {
    void *data;
    size_t bytes;
} lap_pages;

// Makes sure of at least `bytes`. Growing loses the contents; failing changes nothing.
lap_status lap_pages_reserve(lap_pages *pages, size_t bytes, lap_error *error);
void lap_pages_free(lap_pages *pages);

#endif
