#include "verify/conformance/pages.h"

#include <math.h>

#include "base/arith.h"
#include "graph/positions.h"

enum { SEQUENCES = 3 };

static int64_t pages_each(const lap_case *c) {
    return (int64_t)lap_div_up((size_t)(c->position + c->tokens), (size_t)c->page_size);
}

int64_t lap_paged_rows(const lap_case *c) {
    return SEQUENCES * pages_each(c) * c->page_size;
}

// The positions that a sequence had before the batch.
static int64_t held_by(const lap_case *c, int64_t sequence) {
    return c->position >> 2 * sequence;
}

static int64_t length_of(const lap_case *c, int64_t sequence) {
    return held_by(c, sequence) + (c->tokens - sequence + SEQUENCES - 1) / SEQUENCES;
}

static int64_t page_start(const lap_case *c, int64_t sequence, int64_t page) {
    return lap_paged_rows(c) - (page * SEQUENCES + sequence + 1) * c->page_size;
}

static float place_word(lap_fixture *fixture, size_t index) {
    const lap_case *c = &fixture->settings;
    int64_t token = (int64_t)index / LAP_PLACE_WORDS, sequence = token % SEQUENCES;
    int64_t position = held_by(c, sequence) + token / SEQUENCES;
    int64_t slot = page_start(c, sequence, position / c->page_size) + position % c->page_size;
    return (float)(int64_t[]){position, slot, sequence, length_of(c, sequence)}[index % LAP_PLACE_WORDS];
}

static float page_entry(lap_fixture *fixture, size_t index) {
    const lap_case *c = &fixture->settings;
    return (float)page_start(c, (int64_t)index / pages_each(c), (int64_t)index % pages_each(c));
}

lap_token_tables lap_fixture_token_tables(lap_fixture *fixture) {
    const lap_case *c = &fixture->settings;
    lap_token_tables tables = lap_token_tables_input(&fixture->graph, c->tokens, SEQUENCES, pages_each(c));
    lap_fixture_fill(fixture, tables.positions, place_word);
    lap_fixture_fill(fixture, tables.pages, page_entry);
    return tables;
}

float lap_paged_contents(lap_fixture *fixture, size_t index) {
    const lap_case *c = &fixture->settings;
    int64_t row = (int64_t)index / (c->heads * c->size), page = (lap_paged_rows(c) - 1 - row) / c->page_size;
    int64_t position = page / SEQUENCES * c->page_size + row % c->page_size;
    return position < length_of(c, page % SEQUENCES) ? lap_uniform(fixture, index) : NAN;
}
