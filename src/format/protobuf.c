#include "format/protobuf.h"

uint64_t lap_protobuf_varint(lap_cursor *cursor) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint8_t byte = lap_take_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80)) return value;
    }
    cursor->failed = true;
    return 0;
}

static uint64_t take_number(lap_cursor *cursor, lap_wire_type wire) {
    switch (wire) {
    case LAP_WIRE_VARINT: return lap_protobuf_varint(cursor);
    case LAP_WIRE_64_BITS: return lap_take_u64(cursor);
    case LAP_WIRE_32_BITS: return lap_take_u32(cursor);
    default: cursor->failed = true; return 0;
    }
}

bool lap_protobuf_next(lap_cursor *message, lap_protobuf_field *field) {
    if (!lap_cursor_left(message)) return false;
    const uint64_t key = lap_protobuf_varint(message);
    *field = (lap_protobuf_field){key >> 3, (lap_wire_type)(key & 7), .bytes = {message->data, 0}};
    if (field->wire == LAP_WIRE_BYTES) {
        const uint64_t length = lap_protobuf_varint(message);
        field->bytes = (lap_region){lap_take(message, length), (size_t)length};
    } else {
        field->value = take_number(message, field->wire);
    }
    return !message->failed;
}

size_t lap_protobuf_count(lap_region message, uint64_t number) {
    lap_cursor fields = lap_protobuf_message(message);
    size_t count = 0;
    for (lap_protobuf_field field; lap_protobuf_next(&fields, &field);) count += field.number == number;
    return count;
}

bool lap_protobuf_next_number(lap_protobuf_numbers *numbers, uint64_t *value) {
    for (lap_protobuf_field field; !lap_cursor_left(&numbers->packed);) {
        if (!lap_protobuf_next(&numbers->message, &field)) return false;
        if (field.number != numbers->number) continue;
        *value = field.value;
        if (field.wire == numbers->wire) return true;
        numbers->message.failed = field.wire != LAP_WIRE_BYTES;
        numbers->packed = lap_protobuf_message(field.bytes);
    }
    *value = take_number(&numbers->packed, numbers->wire);
    numbers->message.failed = numbers->packed.failed;
    return !numbers->packed.failed;
}
