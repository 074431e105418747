// Reads the wire format of protocol buffers. A message is a cursor over its fields, and damage sets its
// `failed`.
#ifndef LAP_FORMAT_PROTOBUF_H
#define LAP_FORMAT_PROTOBUF_H

#include "base/cursor.h"

typedef enum lap_wire_type {
    LAP_WIRE_VARINT = 0,
    LAP_WIRE_64_BITS = 1,
    LAP_WIRE_BYTES = 2, // a string, a message, or packed numbers
    LAP_WIRE_32_BITS = 5,
} lap_wire_type;

typedef struct lap_protobuf_field {
    uint64_t number;
    lap_wire_type wire;
    uint64_t value;   // a number's bits
    lap_region bytes; // empty for a number
} lap_protobuf_field;

static inline lap_cursor lap_protobuf_message(lap_region bytes) {
    return lap_cursor_at(bytes.data, bytes.size, 0);
}

uint64_t lap_protobuf_varint(lap_cursor *cursor);

// False at the end of the message, and where it is damaged. A field that is cut short still has its number.
bool lap_protobuf_next(lap_cursor *message, lap_protobuf_field *field);

// How often a field occurs, up to any damage.
size_t lap_protobuf_count(lap_region message, uint64_t number);

// Walks a repeated field of numbers, which a writer may pack, spell out one by one, or both.
typedef struct lap_protobuf_numbers {
    lap_cursor message;
    uint64_t number;
    lap_wire_type wire; // of one number
    lap_cursor packed;  // starts zeroed
} lap_protobuf_numbers;

bool lap_protobuf_next_number(lap_protobuf_numbers *numbers, uint64_t *value);

#endif
