// The methods that the graph sources of all language models share. Their session is a lap_context, a request
// is a lap_batch_request, and their ports are lap_batch_ports. See session/source.h for when each is called.
#ifndef LAP_LLM_SOURCE_H
#define LAP_LLM_SOURCE_H

#include "llm/context.h"

enum { LAP_DEFAULT_LENGTH = 4096 };

// The key of "auto"'s measurements. `more` hashes whatever the info does not tell.
uint64_t lap_llm_shape_hash(const lap_model_info *info, uint64_t more);

lap_status lap_llm_init(lap_session *session, lap_error *error);
// Settles the cache's type.
lap_status lap_llm_open(lap_session *session, lap_error *error);
// Settles the length and the largest batch, where the options leave them open.
void lap_llm_resize(lap_context *context, int32_t default_length, int level);
lap_status lap_llm_prepare(lap_session *session, lap_error *error);
void lap_llm_close(lap_session *session);

lap_cache_set lap_llm_cache_set(const lap_session *session, const void *request);
bool lap_llm_matches(const void *ports, const void *request);
// For `build`. NULL if memory runs out.
lap_batch_ports *lap_llm_add_ports(lap_built_graph *built, const lap_batch_request *request);
lap_status lap_llm_bind(lap_session *session, void *request, const lap_cached_program *cached,
                        lap_error *error);

void *lap_llm_sample(lap_session *session, size_t index);
lap_status lap_llm_run_sample(lap_session *session, lap_error *error);
lap_status lap_llm_run_prompt(lap_session *session, lap_error *error);

#endif
