// A model's description as GGUF metadata.
#ifndef LAP_EXPORT_METADATA_H
#define LAP_EXPORT_METADATA_H

#include "export/mix.h"
#include "format/gguf_writer.h"
#include "lapilli/tokenizer.h"

// `tokenizer` may be NULL.
lap_status lap_export_metadata(const lap_model *model, const lap_tokenizer *tokenizer, const lap_mix *mix,
                               lap_gguf_writer *writer, lap_error *error);

#endif
