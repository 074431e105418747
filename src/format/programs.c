#include "format/programs.h"

#include "base/arith.h"
#include "os/file.h"

#define DECLARE(name, ending, description, has_magic) bool has_magic(lap_region file);
#define ROW(name, ending, description, has_magic) {ending, has_magic},

LAP_PROGRAM_FORMATS(DECLARE)

static const struct {
    const char *ending;
    bool (*has_magic)(lap_region file);
} rows[] = {LAP_PROGRAM_FORMATS(ROW)};

int lap_program_by_magic(lap_region file) {
    for (size_t i = 0; i < LAP_COUNT(rows); i++)
        if (rows[i].has_magic(file)) return (int)i;
    return LAP_NO_PROGRAM;
}

int lap_program_by_ending(const char *path) {
    for (size_t i = 0; i < LAP_COUNT(rows); i++)
        if (lap_path_ends_with(path, rows[i].ending)) return (int)i;
    return LAP_NO_PROGRAM;
}

const char *lap_program_ending(size_t row) {
    return row < LAP_COUNT(rows) ? rows[row].ending : NULL;
}
