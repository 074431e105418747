// The one form that every tokenizer file is read into, and the calls that build it.
#ifndef LAP_TEXT_TOKENIZER_H
#define LAP_TEXT_TOKENIZER_H

#include "base/arena.h"
#include "base/error.h"
#include "lapilli/tokenizer.h"
#include "text/map.h"
#include "text/split.h"
#include "text/utf8.h"

enum {
    LAP_MAX_TOKENS = 1 << 20,
    LAP_MAX_TOKEN_BYTES = 1024,
    LAP_MAX_MERGES = 1 << 22,
    LAP_MAX_ADDED_BYTES = 1 << 22, // of all added tokens together
    LAP_MAX_PATTERNS = 8,
    LAP_MAX_STOPS = 64,
    LAP_MAX_ROLES = 64,
};

// As SentencePiece and GGUF number them. Unknown, control and user tokens are "added": they are picked out of
// the text before the rest is cut into words. The first two are "special" as well.
typedef enum lap_token_kind {
    LAP_TOKEN_ABSENT, // a gap between ids
    LAP_TOKEN_NORMAL,
    LAP_TOKEN_UNKNOWN,
    LAP_TOKEN_CONTROL,
    LAP_TOKEN_USER,
    LAP_TOKEN_UNUSED,
    LAP_TOKEN_BYTE, // spelled <0xAB>
} lap_token_kind;

// How an added token is matched. Exported files hold these numbers, and those of the next two enums.
enum {
    LAP_MATCH_STRIP_LEFT = 1,  // takes the white space before it
    LAP_MATCH_STRIP_RIGHT = 2, // and after it
    LAP_MATCH_WHOLE_WORD = 4,
    LAP_MATCH_NORMALIZED = 8, // is sought in the normalized text
    LAP_MATCH_VERBATIM = 16,  // is not normalized itself
};

// Where a space is added, so that the first word looks like the others.
typedef enum lap_extra_space {
    LAP_SPACE_NEVER,
    LAP_SPACE_BEFORE,     // before each stretch of text between added tokens
    LAP_SPACE_AFTER,      // after each
    LAP_SPACE_IF_MISSING, // before each that does not start with one
    LAP_SPACE_IF_FIRST,   // likewise, but only at the start of the text
} lap_extra_space;

typedef enum lap_normal_form { LAP_FORM_NONE, LAP_FORM_NFC, LAP_FORM_NFKC } lap_normal_form;

typedef struct lap_token {
    uint32_t offset; // in the tokenizer's `texts`
    uint16_t length;
    uint8_t kind;       // a lap_token_kind
    uint8_t match;      // LAP_MATCH_ flags
    float score;        // where there is no list of merges, the highest is made first
    int32_t last_merge; // the last in the list that makes this token, or -1
} lap_token;

// One way to make a token from two others. Holding these by their result spares a large table of pairs.
typedef struct lap_merge {
    int32_t token;
    int32_t earlier; // another merge that makes the same token, or -1
    uint32_t cut;    // the length of the left part; 0 if a later merge repeats this one and takes its place
} lap_merge;

// A token that chat templates know by a name, such as "eos_token".
typedef struct lap_token_role {
    const char *name;
    const char *text; // NULL if the files say that there is none
} lap_token_role;

struct lap_tokenizer {
    lap_tokenizer_info info;
    lap_arena arena;
    const char *path; // of the file with the vocabulary
    uint64_t hash;    // of the tokens' texts

    LAP_LIST(lap_token) tokens;
    lap_bytes texts;
    lap_map ids;              // of the tokens that merging can make, by their text
    int32_t byte_tokens[256]; // what stands for a byte of a character that has no token, or -1
    int32_t unknown;          // failing that; or -1, and the character is left out
    bool fuses_unknown;       // a run of such characters gives one token
    int32_t stops[LAP_MAX_STOPS];
    lap_token_role roles[LAP_MAX_ROLES];
    size_t role_count;

    lap_map added[2]; // tries of the added tokens, for raw and for normalized text
    bool byte_level;  // merging starts from bytes; otherwise from characters, with spaces marked
    lap_normal_form form;
    lap_text character_map; // SentencePiece's compiled normalization rules
    bool squeezes_spaces;   // runs become one, and those at the ends go
    lap_extra_space extra_space;
    lap_pattern patterns[LAP_MAX_PATTERNS]; // each cuts the pieces that the one before it made
    size_t pattern_count;

    bool whole_words; // a word that is a token is not merged up from its parts
    bool by_score;    // any two tokens that spell a third are merged; otherwise only those in `merges`
    LAP_LIST(lap_merge) merges; // best first
};

// The file that lap_tokenizer_open would take the vocabulary from.
lap_status lap_tokenizer_locate(lap_arena *arena, const char *path, const char **file, lap_error *error);

// NULL if memory runs out. A reader fills it, and lap_tokenizer_finish makes it usable.
lap_tokenizer *lap_tokenizer_create(void);
lap_status lap_tokenizer_finish(lap_tokenizer *tokenizer, lap_error *error);

// Takes the text as tokenizer.json and GGUF spell it, so `byte_level` must be set by now.
lap_status lap_token_define(lap_tokenizer *tokenizer, size_t id, lap_text spelling, lap_token_kind kind,
                            lap_error *error);
// Takes the very bytes. An id may be set again, as an added token that is also in the vocabulary is.
lap_status lap_token_set(lap_tokenizer *tokenizer, size_t id, lap_text text, lap_token_kind kind,
                         lap_error *error);

// Appends a merge of two tokens, given by their spellings, or as one "left right".
lap_status lap_merge_add(lap_tokenizer *tokenizer, lap_text left, lap_text right, lap_error *error);
lap_status lap_merge_add_joined(lap_tokenizer *tokenizer, lap_text pair, lap_error *error);

lap_status lap_pattern_add(lap_tokenizer *tokenizer, lap_text source, lap_error *error);

// An empty text says that there is no such token. Roles past LAP_MAX_ROLES are passed over.
lap_status lap_role_set(lap_tokenizer *tokenizer, const char *name, lap_text text, lap_error *error);
// Gives a token the role, unless that is settled or the id is outside the vocabulary.
lap_status lap_role_offer(lap_tokenizer *tokenizer, const char *name, int32_t id, lap_error *error);
// -1 if no token has the role.
int32_t lap_role_id(const lap_tokenizer *tokenizer, const char *name);

// The id of the token of any kind with this text, or -1. It searches the whole vocabulary.
int32_t lap_token_named(const lap_tokenizer *tokenizer, lap_text text);

// The smallest vocabulary that a model can have. It may lack added tokens at the end, as Gemma 3 1B lacks the
// one for images.
size_t lap_tokens_needed(const lap_tokenizer *tokenizer);

// The byte that a text such as <0x0A> names, or -1.
int lap_byte_named(lap_text text);

static inline lap_text lap_token_text(const lap_tokenizer *tokenizer, size_t id) {
    const lap_token *token = &tokenizer->tokens.items[id];
    return (lap_text){lap_text_in(&tokenizer->texts).data + token->offset, token->length};
}

static inline bool lap_space_comes_first(lap_extra_space space) {
    return space != LAP_SPACE_NEVER && space != LAP_SPACE_AFTER;
}

static inline bool lap_kind_is_special(lap_token_kind kind) {
    return kind == LAP_TOKEN_CONTROL || kind == LAP_TOKEN_UNKNOWN;
}

static inline bool lap_kind_is_added(lap_token_kind kind) {
    return lap_kind_is_special(kind) || kind == LAP_TOKEN_USER;
}

#endif
