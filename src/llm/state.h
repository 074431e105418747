// A full KV cache forgets tokens by being written over. The other kinds of state, recurrent and ring caches,
// cannot: it has to start afresh, and see the remaining tokens again.
#ifndef LAP_LLM_STATE_H
#define LAP_LLM_STATE_H

#include "runtime/runtime.h"

// Whether all the state that the program writes is full KV caches.
bool lap_state_rewinds(const lap_program *program);

// Gives the rest of its state its first contents.
lap_status lap_state_reset(const lap_program *program, lap_error *error);

// Fills the rows of the program's KV caches from `held` up to `wanted` with copies of those before.
lap_status lap_state_repeat(const lap_program *program, int32_t held, int32_t wanted, lap_error *error);

#endif
