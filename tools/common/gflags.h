// The flag syntax of gflags, for the programs that stand in for ExecuTorch's.
#ifndef LAP_TOOLS_GFLAGS_H
#define LAP_TOOLS_GFLAGS_H

#include "base/arena.h"
#include "base/error.h"

typedef enum lap_flag_kind {
    LAP_FLAG_BOOL,
    LAP_FLAG_TEXT,
    LAP_FLAG_INT32,
    LAP_FLAG_UINT32,
    LAP_FLAG_DOUBLE,
} lap_flag_kind;

// A table of flags ends with a zeroed one.
typedef struct lap_flag {
    const char *name; // "model_path"
    const char *help;
    void *value; // holds the default, never a NULL text; this and `kind` come from LAP_FLAG_INTO
    lap_flag_kind kind;
} lap_flag;

#define LAP_FLAG_INTO(variable) \
    &(variable), _Generic(variable, bool: LAP_FLAG_BOOL, const char *: LAP_FLAG_TEXT, int32_t: LAP_FLAG_INT32, uint32_t: LAP_FLAG_UINT32, double: LAP_FLAG_DOUBLE)

// Reads --name=value, --name value, --name and --noname for a bool, each also with one dash, and with dashes
// for underscores. `words` follow the program's name, and end with NULL. With --help, prints `usage` and the
// flags, and sets `*helped`.
lap_status lap_flags_parse(const lap_flag *flags, const char *usage, char **words, bool *helped,
                           lap_error *error);

// The items of a list such as "a.ptd,b.ptd", ending with NULL. Empty items are dropped. NULL if memory runs
// out.
const char **lap_flags_split(lap_arena *arena, const char *list);

#endif
