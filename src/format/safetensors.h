// Reads safetensors files, and the index that lists a model's shards.
#ifndef LAP_FORMAT_SAFETENSORS_H
#define LAP_FORMAT_SAFETENSORS_H

#include "base/json.h"
#include "format/checks.h"

lap_status lap_safetensors_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_tensor_table *table,
                                 lap_error *error);

// The file names in an index, each once and in order. None can lead out of the index's folder.
lap_status lap_safetensors_shards(lap_arena *arena, const lap_json *index, const char ***names, size_t *count,
                                  lap_error *error);

#endif
