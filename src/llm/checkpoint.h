// A checkpoint as a graph source: its family builds the graph of each batch from its weights.
#ifndef LAP_LLM_CHECKPOINT_H
#define LAP_LLM_CHECKPOINT_H

#include "llm/model.h"

// Completes a language model whose `base` holds a checkpoint.
void lap_checkpoint_make_source(lap_language_model *model);

#endif
