// The cases with per-token positions. Their tokens take turns among a few sequences of different lengths,
// whose pages are interleaved in the cache, the last first.
#ifndef LAP_VERIFY_CONFORMANCE_PAGES_H
#define LAP_VERIFY_CONFORMANCE_PAGES_H

#include "verify/conformance/fixture.h"

int64_t lap_paged_rows(const lap_case *c);
lap_token_tables lap_fixture_token_tables(lap_fixture *fixture);

// For a whole cache: noise, and NaN past the end of each sequence.
lap_source lap_paged_contents;

#endif
