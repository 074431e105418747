// A case folder: cases.json, which lists graphs, and the contents of their tensors in files named by their
// hash. docs/verify.md describes it. Users keep these, so it spells out names and never the numbers of our
// enums.
#ifndef LAP_VERIFY_REPRO_FORMAT_H
#define LAP_VERIFY_REPRO_FORMAT_H

#include "graph/graph.h"

#define LAP_CASES_INDEX "cases.json"
#define LAP_CASES_FORMAT "lapilli cases"
enum { LAP_CASES_VERSION = 1 };

typedef struct lap_blob_name {
    char text[sizeof "0123456789abcdef.bin"];
} lap_blob_name;
lap_blob_name lap_blob_name_of(const void *data, size_t size);

extern const char *const lap_storage_kind_names[], *const lap_composite_names[]; // each ends with NULL

typedef enum lap_setting_kind {
    LAP_SETTING_BITS,  // a float, as the integer with its bits, since JSON has no infinity
    LAP_SETTING_INT32, // `count` of them, in a list if that is above 1
    LAP_SETTING_INT64,
    LAP_SETTING_BOOL,
    LAP_SETTING_NAME, // an enum
} lap_setting_kind;

// A field of the union in lap_node.
typedef struct lap_setting {
    lap_op op;
    lap_setting_kind kind;
    const char *key;
    size_t offset, count;
    const char *const *names; // ends with NULL
    bool optional;            // left out where it is zero
} lap_setting;

extern const lap_setting lap_settings[]; // ends with a zeroed one

#endif
