// What lap_model_open makes of either kind of language model: a checkpoint, or an ExecuTorch program.
#ifndef LAP_LLM_MODEL_H
#define LAP_LLM_MODEL_H

#include "model/model.h"
#include "session/source.h"

typedef struct lap_language_model {
    lap_model base; // of an ExecuTorch program, only the info and the arena
    lap_graph_source source;
    bool has_kv_cache;             // otherwise each batch starts at the first token
    struct lap_exported *exported; // what exported.c knows of an ExecuTorch program
} lap_language_model;

#endif
