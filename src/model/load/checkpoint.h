// Opens a checkpoint: a GGUF file, a Hugging Face folder or one of Meta's.
#ifndef LAP_MODEL_LOAD_CHECKPOINT_H
#define LAP_MODEL_LOAD_CHECKPOINT_H

#include "format/locate.h"
#include "model/model.h"

// Fills a zeroed model from the checkpoint that `path` was found to be.
lap_status lap_checkpoint_load(lap_model *model, const char *path, lap_source source, lap_error *error);

#endif
