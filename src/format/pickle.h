// Reads a Python pickle (protocols 2 to 5) as data. Nothing is executed: a call is recorded as a value.
#ifndef LAP_FORMAT_PICKLE_H
#define LAP_FORMAT_PICKLE_H

#include "base/arena.h"
#include "base/cursor.h"
#include "base/error.h"

typedef enum lap_pickle_kind {
    LAP_PICKLE_OTHER,   // None, a float or an integer of more than 64 bits
    LAP_PICKLE_INTEGER, // booleans too
    LAP_PICKLE_STRING,
    LAP_PICKLE_TUPLE,
    LAP_PICKLE_LIST,
    LAP_PICKLE_DICT,
    LAP_PICKLE_GLOBAL,
    LAP_PICKLE_CALL,       // of a global. May have items as a dict does
    LAP_PICKLE_PERSISTENT, // stands for an object that is stored elsewhere
} lap_pickle_kind;

// Values may hold each other in a cycle.
typedef struct lap_pickle {
    lap_pickle_kind kind;
    bool has_state; // its __setstate__ would have been called
    union {
        int64_t integer;
        const char *string;
        size_t global; // an index into the allowed names, for a call too
    };
    const struct lap_pickle *arguments; // a call's tuple, or a persistent object's id
    struct lap_pickle **items;          // in a dict, keys and values in turn
    size_t count;
} lap_pickle;

// `allowed` holds names such as "collections.OrderedDict" and ends with NULL. Any other global is refused.
// Leaves the cursor after the pickle.
lap_status lap_pickle_parse(lap_arena *arena, lap_cursor *in, const char *const *allowed,
                            const lap_pickle **root, lap_error *error);

// NULL unless `tuple`, which may be NULL, is a tuple whose item `index` is of that kind.
const lap_pickle *lap_pickle_item(const lap_pickle *tuple, size_t index, lap_pickle_kind kind);

#endif
