// What a fuzz target defines, and what it may use.
#ifndef LAP_TESTS_FUZZ_H
#define LAP_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

// Gives 0. A target reports a fault by crashing.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// For code that takes a path. Writes a file in a temporary folder that is removed at exit, and gives its
// path, which lasts until the next call.
const char *fuzz_write(const char *name, const void *data, size_t size);

#endif
