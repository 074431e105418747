// A model's embedded metadata: a second FlatBuffer that describes the first subgraph's inputs and outputs,
// and a zip archive at the end of the file that holds their labels.
#ifndef LAP_FORMAT_TFLITE_METADATA_H
#define LAP_FORMAT_TFLITE_METADATA_H

#include "format/tflite/model.h"
#include "lapilli/module.h"

enum { LAP_TFLITE_MAX_LABELS = 1 << 20 }; // of all inputs and outputs together

// Sets the names, the normalization and the labels that the metadata has, and leaves other fields as they
// are. There is an annotation for each of that subgraph's inputs, and then for each of its outputs.
lap_status lap_tflite_annotate(lap_arena *arena, const lap_tflite *model, lap_annotation *annotations,
                               lap_error *error);

#endif
