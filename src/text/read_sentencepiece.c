// Reads a SentencePiece model, which is a protocol buffer.
#include "format/protobuf.h"
#include "text/markers.h"
#include "text/read.h"

// The fields of sentencepiece_model.proto that decide how text is encoded.
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_KIND = 3 };
enum { TRAINER_ALGORITHM = 3, TRAINER_SPACE_AFTER = 24, TRAINER_BOS = 46, TRAINER_EOS = 47 };
enum { NORMALIZER_MAP = 2, NORMALIZER_ADDS_SPACE = 3, NORMALIZER_SQUEEZES = 4, NORMALIZER_MARKS_SPACES = 5 };
enum { UNIGRAM = 1, BPE, WORD, CHARACTER };

typedef struct settings {
    bool has_trainer, has_normalizer;
    uint64_t algorithm;
    bool adds_space, space_after, squeezes, marks_spaces;
    lap_text bos, eos, map;
} settings;

static lap_text text_in(const lap_protobuf_field *f) {
    return (lap_text){(const char *)f->bytes.data, f->bytes.size};
}

static lap_status check_whole(bool whole, lap_error *error) {
    if (whole) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "the SentencePiece model is cut short or damaged; download it again");
}

static lap_status read_piece(lap_tokenizer *tokenizer, lap_cursor message, lap_error *error) {
    lap_text text = lap_text_of("");
    uint64_t kind = LAP_TOKEN_NORMAL;
    uint32_t score = 0;
    for (lap_protobuf_field f; lap_protobuf_next(&message, &f);) {
        if (f.number == PIECE_TEXT) text = text_in(&f);
        if (f.number == PIECE_SCORE) score = (uint32_t)f.value;
        if (f.number == PIECE_KIND) kind = f.value;
    }
    LAP_TRY(check_whole(!message.failed && kind >= LAP_TOKEN_NORMAL && kind <= LAP_TOKEN_BYTE, error));
    const size_t id = tokenizer->tokens.count;
    LAP_TRY(lap_token_set(tokenizer, id, text, (lap_token_kind)kind, error));
    lap_token *token = &tokenizer->tokens.items[id];
    memcpy(&token->score, &score, sizeof score);
    if (kind == LAP_TOKEN_USER) token->match = LAP_MATCH_NORMALIZED | LAP_MATCH_VERBATIM;
    if (kind == LAP_TOKEN_UNKNOWN) tokenizer->unknown = (int32_t)id;
    return LAP_OK;
}

static lap_status read_trainer(settings *s, lap_cursor message, lap_error *error) {
    s->has_trainer = true;
    for (lap_protobuf_field f; lap_protobuf_next(&message, &f);) {
        if (f.number == TRAINER_ALGORITHM) s->algorithm = f.value;
        if (f.number == TRAINER_SPACE_AFTER) s->space_after = f.value;
        if (f.number == TRAINER_BOS) s->bos = text_in(&f);
        if (f.number == TRAINER_EOS) s->eos = text_in(&f);
    }
    return check_whole(!message.failed, error);
}

static lap_status read_normalizer(settings *s, lap_cursor message, lap_error *error) {
    s->has_normalizer = true;
    for (lap_protobuf_field f; lap_protobuf_next(&message, &f);) {
        if (f.number == NORMALIZER_MAP) s->map = text_in(&f);
        if (f.number == NORMALIZER_ADDS_SPACE) s->adds_space = f.value;
        if (f.number == NORMALIZER_SQUEEZES) s->squeezes = f.value;
        if (f.number == NORMALIZER_MARKS_SPACES) s->marks_spaces = f.value;
    }
    return check_whole(!message.failed, error);
}

static int32_t control_named(const lap_tokenizer *tokenizer, lap_text name) {
    const int32_t id = lap_token_named(tokenizer, name);
    return id >= 0 && tokenizer->tokens.items[id].kind == LAP_TOKEN_CONTROL ? id : -1;
}

static lap_status apply(lap_tokenizer *tokenizer, const settings *s, lap_error *error) {
    static const char *const algorithms[] = {[UNIGRAM] = "unigram", [WORD] = "word", [CHARACTER] = "char"};
    // The settings follow the pieces, so a file that stops between two pieces has none.
    LAP_TRY(check_whole(
        s->has_trainer && s->has_normalizer && s->algorithm >= UNIGRAM && s->algorithm <= CHARACTER, error));
    if (s->algorithm != BPE)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the SentencePiece model type \"%s\" is not supported; only BPE is",
                        algorithms[s->algorithm]);
    if (!s->marks_spaces)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "a SentencePiece model without escape_whitespaces is not supported");
    tokenizer->by_score = tokenizer->fuses_unknown = tokenizer->info.adds_bos = true;
    tokenizer->squeezes_spaces = s->squeezes;
    if (s->adds_space) tokenizer->extra_space = s->space_after ? LAP_SPACE_AFTER : LAP_SPACE_BEFORE;
    lap_markers_make_special(tokenizer);
    tokenizer->info.bos = control_named(tokenizer, s->bos);
    lap_stop_add(tokenizer, control_named(tokenizer, s->eos));
    tokenizer->character_map =
        (lap_text){lap_arena_text(&tokenizer->arena, s->map.data, s->map.length), s->map.length};
    return tokenizer->character_map.data ? LAP_OK : LAP_NO_MEMORY(error);
}

bool lap_is_sentencepiece(const uint8_t *data, size_t size) {
    lap_cursor file = lap_cursor_at(data, size, 0);
    const bool starts_piece = lap_take_u8(&file) == (MODEL_PIECE << 3 | LAP_WIRE_BYTES);
    lap_protobuf_varint(&file);
    return starts_piece && lap_take_u8(&file) == (PIECE_TEXT << 3 | LAP_WIRE_BYTES);
}

lap_status lap_read_sentencepiece(lap_tokenizer *tokenizer, const uint8_t *data, size_t size,
                                  lap_error *error) {
    settings s = {.algorithm = UNIGRAM,
                  .adds_space = true,
                  .squeezes = true,
                  .marks_spaces = true,
                  .bos = lap_text_of("<s>"),
                  .eos = lap_text_of("</s>")};
    lap_cursor file = lap_cursor_at(data, size, 0);
    for (lap_protobuf_field f; lap_protobuf_next(&file, &f);) {
        if (f.number == MODEL_PIECE) LAP_TRY(read_piece(tokenizer, lap_protobuf_message(f.bytes), error));
        if (f.number == MODEL_TRAINER) LAP_TRY(read_trainer(&s, lap_protobuf_message(f.bytes), error));
        if (f.number == MODEL_NORMALIZER) LAP_TRY(read_normalizer(&s, lap_protobuf_message(f.bytes), error));
    }
    LAP_TRY(check_whole(!file.failed, error));
    return apply(tokenizer, &s, error);
}
