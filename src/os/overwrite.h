// Which existing files an output may take the place of.
#ifndef LAP_OS_OVERWRITE_H
#define LAP_OS_OVERWRITE_H

#include <stddef.h>

#include "base/error.h"

// What a file holds, going by its first bytes.
typedef enum lap_content {
    LAP_CONTENT_RAW, // bytes that are none of the others
    LAP_CONTENT_GGUF,
    LAP_CONTENT_NPY,
    LAP_CONTENT_TRACE,
    LAP_CONTENT_HISTORY,
    LAP_CONTENT_STATE,
    LAP_CONTENT_PNG,
    LAP_CONTENT_EXECUTORCH,
    LAP_CONTENT_SAFETENSORS,
    LAP_CONTENT_ZIP,
    LAP_CONTENT_TEXT,
    LAP_CONTENT_UNREADABLE,
} lap_content;

#define LAP_STATE_MAGIC "LAPSTATE"

lap_content lap_content_of(const char *path);

// Ask before the work is done. Fails unless a file with such `content` can be written at `path`, and all that
// it would replace is an empty file or one of its own kind. That file must be no blob of a Hugging Face
// cache, and none of `inputs` under any name. An input that is a folder stands for the files in it.
lap_status lap_overwrite_check(const char *path, lap_content content, const char *const *inputs,
                               size_t input_count, lap_error *error);

#endif
