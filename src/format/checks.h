// What the readers of tensor files share: their limits, checks and error messages.
#ifndef LAP_FORMAT_CHECKS_H
#define LAP_FORMAT_CHECKS_H

#include "base/arena.h"
#include "base/error.h"
#include "tensor/tensor.h"

enum {
    LAP_MAX_TENSORS = 1 << 16, // in one file
    LAP_MAX_NAME = 1024,       // bytes
};

// A file's tensors. The table lives in an arena, and the data stays where it is.
typedef struct lap_tensor_table {
    const lap_tensor *items;
    size_t count;
} lap_tensor_table;

typedef lap_status lap_tensor_parser(lap_arena *arena, const uint8_t *data, size_t size,
                                     lap_tensor_table *table, lap_error *error);

#define LAP_DAMAGED(error, ...) LAP_FAIL(error, LAP_ERROR_FORMAT, "the file is damaged: " __VA_ARGS__)
#define LAP_TRUNCATED(error) \
    LAP_FAIL(error, LAP_ERROR_FORMAT, "the file is truncated (its header is incomplete); download it again")

// Room for the `count` tensors that a file says it has.
lap_status lap_new_tensors(lap_arena *arena, uint64_t count, lap_tensor **tensors, lap_error *error);

// A copy of a key or a tensor's name, which may hold no NUL.
lap_status lap_read_name(lap_arena *arena, const void *text, size_t length, const char **name,
                         lap_error *error);

// Whether a tensor is a buffer that checkpoints may carry and that the config determines, such as a causal
// mask or RoPE's table. These come in any type and layout, so the readers leave them out unread.
bool lap_is_leftover(const char *name);

// Fails unless the shape fits the type's blocks and all sizes derived from it fit a size_t.
lap_status lap_check_shape(const lap_tensor *tensor, lap_error *error);

// Fails unless `length` bytes at `offset` lie within a file of `size` bytes.
lap_status lap_check_range(uint64_t offset, uint64_t length, size_t size, lap_error *error);

#endif
