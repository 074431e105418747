// Writes a case folder. Its index comes last, so an unfinished one is no case folder.
#ifndef LAP_VERIFY_REPRO_WRITE_H
#define LAP_VERIFY_REPRO_WRITE_H

#include "graph/graph.h"

typedef struct lap_case_writer {
    const char *folder;
    lap_bytes index;
    size_t count;
    lap_error error; // the first failure
} lap_case_writer;

// Refuses a folder that holds cases already. Closing takes a zeroed writer too.
lap_status lap_case_writer_open(lap_case_writer *writer, const char *folder, lap_error *error);
lap_status lap_case_writer_finish(lap_case_writer *writer, lap_error *error);
void lap_case_writer_close(lap_case_writer *writer);

typedef struct lap_case_source {
    const char *name, *note;
    const lap_node *nodes;
    size_t node_count;
    const void *const *contents; // of the inputs and the state, by storage id
} lap_case_source;

lap_status lap_case_write(lap_case_writer *writer, const lap_case_source *source, lap_error *error);

#endif
