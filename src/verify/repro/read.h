// Reads one case of a folder, which may come from anyone.
#ifndef LAP_VERIFY_REPRO_READ_H
#define LAP_VERIFY_REPRO_READ_H

#include "base/json.h"
#include "graph/graph.h"
#include "os/file.h"

// Zeroed, it is empty.
typedef struct lap_read_case {
    lap_graph graph;
    LAP_LIST(lap_file) files; // by storage id; without data for zeros. They must outlive the back ends
} lap_read_case;

// Checks the index's format and version, and gives its list of cases.
lap_status lap_cases_read_index(lap_arena *arena, const char *folder, const lap_json **cases,
                                lap_error *error);

// Inputs and state start as their files, and then zeros. Free the case after a failure too.
lap_status lap_case_read(const char *folder, const lap_json *entry, lap_read_case *c, lap_error *error);
void lap_read_case_free(lap_read_case *c);

#endif
