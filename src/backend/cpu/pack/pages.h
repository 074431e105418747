// Memory straight from the system: zeroed, and costing nothing until it is touched.
#ifndef LAP_BACKEND_CPU_PACK_PAGES_H
#define LAP_BACKEND_CPU_PACK_PAGES_H

#include "base/error.h"

// Zeroed, it is empty.
typedef struct lap_pages {
    void *data;
    size_t bytes;
} lap_pages;

// Huge pages are faster to stream through, and small ones keep what is touched only in places cheap.
typedef enum lap_page_size { LAP_PAGES_SMALL, LAP_PAGES_HUGE } lap_page_size;

// Makes sure of at least `bytes`. Growing loses the contents; failing changes nothing.
lap_status lap_pages_reserve(lap_pages *pages, size_t bytes, lap_page_size size, lap_error *error);
void lap_pages_free(lap_pages *pages);
// Gives the system back the whole pages within some part of such memory, which will not be read again.
void lap_pages_discard(void *part, size_t bytes);

#endif
