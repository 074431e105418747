// Writes the file of a saved state, whole or not at all.
#ifndef LAP_FORMAT_STATE_WRITER_H
#define LAP_FORMAT_STATE_WRITER_H

#include "format/state.h"

typedef struct lap_state_writer lap_state_writer;

// Writes all but the records' data, which lap_state_writer_add then takes in their order. Whatever the
// result, end with lap_state_writer_close.
lap_status lap_state_writer_open(const char *path, const lap_state_file *file, lap_state_writer **writer,
                                 lap_error *error);
lap_status lap_state_writer_add(lap_state_writer *writer, const void *data, size_t size, lap_error *error);
lap_status lap_state_writer_commit(lap_state_writer *writer, lap_error *error);
// Discards the file, unless it was committed. Takes NULL too.
void lap_state_writer_close(lap_state_writer *writer);

#endif
