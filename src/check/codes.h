// The checks keep every tensor as f32. These convert those that a back end holds as codes.
#ifndef LAP_CHECK_CODES_H
#define LAP_CHECK_CODES_H

#include "check/isolated.h"

// Turns a storage's codes, at the start of `contents`, into numbers.
void lap_decode_in_place(const lap_storage *storage, void *contents);

// Fills a buffer with the isolated group's `before` as the device takes it.
void lap_isolated_encode(const lap_isolated_group *isolated, char *buffer);

// Turns what the device has made of that buffer back into numbers. What it has left alone is as in `before`,
// guards included, unless the reference has a result there. Gives the words that it has changed past the
// codes.
size_t lap_isolated_decode(const lap_isolated_group *isolated, char *buffer);

#endif
