// A full KV cache forgets tokens by being written over. The other kinds of state, recurrent and ring caches,
// cannot: they go back to a snapshot (snapshots.h) or start afresh, and see the remaining tokens again.
#ifndef LAP_LLM_STATE_H
#define LAP_LLM_STATE_H

#include "format/state.h"
#include "runtime/runtime.h"

// One storage of a context's state, seen as [rows, heads, size]. A KV cache has a row for each position, and
// any other state is one row of one head.
typedef struct lap_state_part {
    lap_backend *backend;
    lap_storage storage; // a copy, which outlives the program that it was found in
    lap_type type;
    size_t heads, size;
    size_t offset, head_stride; // in elements; the stride is 0 if a row's heads lie together
} lap_state_part;

static inline bool lap_part_is_cache(const lap_state_part *part) {
    return part->storage.state_kind == LAP_FULL_CACHE;
}

typedef struct lap_state_parts {
    LAP_LIST(lap_state_part) list;
    bool is_portable; // the rows mean the same on every device, so a file can hold them
} lap_state_parts;

// Lists the state that a program writes, in a context of `length` tokens whose `position` it takes.
lap_status lap_state_list(const lap_program *program, const lap_value *position, int32_t length,
                          lap_state_parts *parts, lap_error *error);

// Describes what a part holds after `position` tokens.
lap_state_record lap_state_record_of(const lap_state_part *part, int32_t position);

// Copies a portable part's rows to or from `rows`, which is dense, and of the part's type.
lap_status lap_state_copy_rows(const lap_state_part *part, size_t first, size_t count, void *rows,
                               lap_direction direction, lap_error *error);
// As many as take a few megabytes.
size_t lap_state_rows_at_once(const lap_state_part *part);

// Whether all the state that the program writes is full KV caches.
bool lap_state_rewinds(const lap_program *program);

// Gives the rest of its state its first contents.
lap_status lap_state_reset(const lap_program *program, lap_error *error);

// Fills the rows of the program's KV caches from `held` up to `wanted` with copies of those before.
lap_status lap_state_repeat(const lap_program *program, int32_t held, int32_t wanted, lap_error *error);

#endif
