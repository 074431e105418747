// Parses the name of an accelerator, which is a back end in a shared library: "KIND:PATH[,KEY=VALUE...]".
#ifndef LAP_BACKEND_ACCELERATOR_H
#define LAP_BACKEND_ACCELERATOR_H

#include "backend/backend.h"

enum { LAP_MAX_ACCELERATOR_OPTIONS = 32 };

// Its text outlives the back end.
typedef struct lap_accelerator_name {
    const char *id; // "KIND:PATH"
    const char *path;
    const char *rest; // the option of that name: the device for the nodes that it leaves
    const char *keys[LAP_MAX_ACCELERATOR_OPTIONS], *values[LAP_MAX_ACCELERATOR_OPTIONS]; // the others
    size_t count;
} lap_accelerator_name;

lap_status lap_accelerator_parse(const char *text, lap_arena *arena, lap_accelerator_name *name,
                                 lap_error *error);

typedef lap_status lap_accelerator_opener(const lap_accelerator_name *name,
                                          const lap_context_options *options, lap_backend **backend,
                                          lap_error *error);

#endif
