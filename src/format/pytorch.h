// Reads a dictionary of tensors as torch.save writes it: a zip archive with a pickle and an entry for each
// storage, or the legacy format of PyTorch before 1.6, in which the storages follow the pickle.
#ifndef LAP_FORMAT_PYTORCH_H
#define LAP_FORMAT_PYTORCH_H

#include "format/checks.h"

// Tensors that share a storage share their data.
lap_status lap_pytorch_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_tensor_table *table,
                             lap_error *error);

#endif
