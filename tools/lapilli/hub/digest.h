// Checks a file against the hash that is its ETag, by OpenSSL's libcrypto. It is loaded on first use.
#ifndef LAP_CLI_HUB_DIGEST_H
#define LAP_CLI_HUB_DIGEST_H

#include "base/error.h"

// Whether the text is a SHA-1 or a SHA-256, in hexadecimal.
bool lap_is_digest(const char *text);

// Fails if no file could be checked, so that none is downloaded in vain.
lap_status lap_digest_available(lap_error *error);

// The hash is that of the file's bytes, as Git LFS has it, or that of the file as a Git blob.
lap_status lap_digest_matches(const char *path, const char *digest, bool *matches, lap_error *error);

#endif
