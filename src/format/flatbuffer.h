// A bounds-checked reader of FlatBuffers. What is absent or out of bounds reads as its default, and the
// latter also sets `failed`, so a parser may read a whole record and then check once.
//
// A field is named by its position in the schema's table, from 0. A union takes two: its type, of one byte
// and counted from 1, and then its table.
#ifndef LAP_FORMAT_FLATBUFFER_H
#define LAP_FORMAT_FLATBUFFER_H

#include "base/cursor.h"

typedef struct lap_flat {
    const uint8_t *data;
    size_t size;
    // Many offsets may point at one vector, so a small file could describe a huge tree. Each vector and
    // string that is fetched counts against this, which starts as a multiple of the size.
    uint64_t allowance;
    bool failed;
} lap_flat;

typedef struct lap_flat_table {
    lap_flat *flat;
    size_t at; // 0 if the table is absent
} lap_flat_table;

typedef struct lap_flat_vector {
    lap_flat *flat;
    size_t at, count, width;
} lap_flat_vector;

// Fills `flat`, which must stay where it is while its tables are in use.
lap_flat_table lap_flat_root(lap_flat *flat, const uint8_t *data, size_t size);

// Numbers of `width` bytes, which are 0 if absent. A field with another default needs lap_flat_has.
bool lap_flat_has(lap_flat_table table, int field);
uint64_t lap_flat_unsigned(lap_flat_table table, int field, size_t width);
int64_t lap_flat_signed(lap_flat_table table, int field, size_t width);
double lap_flat_real(lap_flat_table table, int field, size_t width);

lap_flat_table lap_flat_child(lap_flat_table table, int field);
const char *lap_flat_text(lap_flat_table table, int field); // in the buffer; "" if absent
lap_region lap_flat_bytes(lap_flat_table table, int field); // not counted against the allowance

lap_flat_vector lap_flat_numbers(lap_flat_table table, int field, size_t width);
lap_flat_vector lap_flat_tables(lap_flat_table table, int field);

// An index past the end is a failure.
uint64_t lap_flat_unsigned_at(lap_flat_vector vector, size_t index);
int64_t lap_flat_signed_at(lap_flat_vector vector, size_t index);
double lap_flat_real_at(lap_flat_vector vector, size_t index);
lap_flat_table lap_flat_table_at(lap_flat_vector vector, size_t index);

#endif
