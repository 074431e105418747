// Stands in for libFuzzer, with any compiler: runs a target on each seed file and on mutations of it.
//
//     fuzz_NAME [-runs=MUTATIONS_OF_EACH_FILE] [-seed=N] SEED_FILE...
//
// The same arguments always give the same inputs.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/random.h"
#include "fuzz.h"
#include "os/file.h"

enum { DEFAULT_RUNS = 2000, MAX_EDITS = 4, MAX_SPAN = 32 };

typedef struct input {
    uint8_t *data; // has room for every edit to add a span
    size_t size;
} input;

static size_t below(uint64_t *state, size_t bound) {
    return (size_t)(lap_random(state) % bound);
}

// Half the time, near an end: that is where formats keep their tables.
static size_t pick_place(uint64_t *state, size_t size) {
    if (below(state, 2)) return below(state, size);
    size_t distance = below(state, below(state, size) / 4 + 1);
    return below(state, 2) ? distance : size - 1 - distance;
}

static void mutate(uint64_t *state, input *in) {
    static const uint64_t edges[] = {0, 1, INT8_MAX, INT32_MAX, 1U << 31, INT64_MAX, 1ULL << 63, UINT64_MAX};
    size_t at = pick_place(state, in->size), left = in->size - at;
    size_t span = 1 + below(state, LAP_MIN(left, MAX_SPAN)), width = (size_t)1 << below(state, 4);
    uint8_t *place = in->data + at;
    switch (below(state, 8)) {
    case 0: *place ^= (uint8_t)(1 << below(state, 8)); break;
    case 1: *place = (uint8_t)lap_random(state); break;
    case 2: *place = (uint8_t)(*place + below(state, 5) - 2); break;
    case 3: memcpy(place, &edges[below(state, LAP_COUNT(edges))], LAP_MIN(width, left)); break;
    case 4: memmove(place, in->data + below(state, in->size - span + 1), span); break;
    case 5:
        memmove(place, place + span, left - span);
        in->size -= span;
        break;
    case 6:
        memmove(place + span, place, left);
        in->size += span;
        break;
    default: in->size = at;
    }
}

// On a copy of the exact size, so that a sanitizer sees any read past the end.
static void run(const input *in) {
    uint8_t *copy = malloc(LAP_MAX(in->size, 1));
    if (!copy) abort();
    LLVMFuzzerTestOneInput(memcpy(copy, in->data, in->size), in->size);
    free(copy);
}

static void run_mutations(const lap_file *seed, uint64_t runs, uint64_t *state) {
    input in = {malloc(seed->size + (size_t)MAX_EDITS * MAX_SPAN), 0};
    if (!in.data) abort();
    for (uint64_t i = 0; i <= runs; i++) {
        memcpy(in.data, seed->data, in.size = seed->size);
        for (size_t edits = i ? 1 + below(state, MAX_EDITS) : 0; edits && in.size; edits--)
            mutate(state, &in);
        run(&in);
    }
    free(in.data);
}

static bool read_option(const char *argument, const char *name, uint64_t *value) {
    if (strncmp(argument, name, strlen(name)) != 0) return false;
    *value = strtoull(argument + strlen(name), NULL, 10);
    return true;
}

int main(int argc, char **argv) {
    uint64_t runs = DEFAULT_RUNS, state = 0, total = 0;
    for (int i = 1; i < argc; i++) {
        if (read_option(argv[i], "-runs=", &runs) || read_option(argv[i], "-seed=", &state)) continue;
        lap_file seed;
        lap_error error;
        if (lap_file_map(argv[i], &seed, &error) != LAP_OK) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        run_mutations(&seed, runs, &state);
        lap_file_unmap(&seed);
        total += runs + 1;
    }
    if (total == 0) {
        fprintf(stderr, "usage: %s [-runs=N] [-seed=N] SEED_FILE...\n", argv[0]);
        return 2;
    }
    printf("%" PRIu64 " inputs\n", total);
    return 0;
}
