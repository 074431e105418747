// FNV-1a, for names and against accidents. It does not resist an attacker.
#ifndef LAP_BASE_HASH_H
#define LAP_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LAP_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t lap_hash(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint8_t byte;
        memcpy(&byte, (const char *)data + i, 1);
        hash = (hash ^ byte) * UINT64_C(0x100000001b3);
    }
    return hash;
}

// Four times as fast. The rotation lets a word's high bits reach the hash's low ones.
static inline uint64_t lap_hash_words(uint64_t hash, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = ((hash << 23 | hash >> 41) ^ words[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline uint64_t lap_hash_text(uint64_t hash, const char *text) {
    return lap_hash(hash, text, strlen(text) + 1);
}

#endif
