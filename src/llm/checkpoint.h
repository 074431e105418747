// A checkpoint as a graph source: its family builds the graph of each batch from its weights.
#ifndef LAP_LLM_CHECKPOINT_H
#define LAP_LLM_CHECKPOINT_H

#include "format/locate.h"
#include "llm/model.h"

// Fills a zeroed model from the checkpoint that `path` was found to be.
lap_status lap_checkpoint_open(lap_language_model *model, const char *path, lap_source found,
                               lap_error *error);

#endif
