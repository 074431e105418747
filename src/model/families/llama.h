// The parts of Llama, which other families use where they do not differ from it. This header also brings
// all else that a family's file needs.
#ifndef LAP_MODEL_FAMILIES_LLAMA_H
#define LAP_MODEL_FAMILIES_LLAMA_H

#include "format/gguf_writer.h"
#include "model/blocks/layers.h"
#include "model/family.h"
#include "model/settings/config.h"
#include "model/settings/metadata.h"
#include "model/weights.h"

// Each of these fits the member of lap_family with its name.
lap_status lap_llama_read_config(lap_settings *s);
lap_status lap_llama_read_metadata(lap_settings *s);
void lap_llama_write_metadata(const lap_model *model, lap_gguf_writer *writer);
void lap_llama_declare_model(lap_declarer *d);
void lap_llama_declare_layer(lap_declarer *d);
lap_value lap_llama_decoder(lap_builder *b);
lap_value lap_llama_head(const lap_builder *b, lap_value x);

// The weights of a layer, in parts.
void lap_llama_declare_attention_norm(lap_declarer *d);
void lap_llama_declare_qkv(lap_declarer *d);
void lap_llama_declare_attention_output(lap_declarer *d);
void lap_llama_declare_feed_forward_norm(lap_declarer *d);
void lap_llama_declare_feed_forward(lap_declarer *d);

// The second half of a layer: x + SwiGLU(RMSNorm(x)).
lap_value lap_llama_feed_forward(const lap_builder *b, lap_value x);

#endif
