#include "hub/digest.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "os/library.h"

#define LOAD(name) (*(void **)&evp->name = dlsym(library, "EVP_" #name))

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, CHUNK_BYTES = 64 << 10 };

// OpenSSL's headers depend on the processor, so a cross build cannot borrow the host's. These functions have
// been the same since version 1.1.
typedef struct evp_functions {
    const void *(*sha1)(void), *(*sha256)(void);
    void *(*MD_CTX_new)(void);
    void (*MD_CTX_free)(void *context);
    int (*DigestInit)(void *context, const void *type);
    int (*DigestUpdate)(void *context, const void *data, size_t size);
    int (*DigestFinal)(void *context, unsigned char *hash, unsigned *size);
} evp_functions;

bool lap_is_digest(const char *text) {
    size_t digits = strspn(text, "0123456789abcdef");
    return !text[digits] && (digits == SHA1_DIGITS || digits == SHA256_DIGITS);
}

// Never unloaded, since it leaves an exit handler behind.
static lap_status load(evp_functions *evp, lap_error *error) {
    void *library = lap_library_open((const char *const[]){"libcrypto.so.3", "libcrypto.so.4",
                                                           "libcrypto.so.1.1", "libcrypto.3.dylib", NULL});
    if (library && LOAD(sha1) && LOAD(sha256) && LOAD(MD_CTX_new) && LOAD(MD_CTX_free) && LOAD(DigestInit) &&
        LOAD(DigestUpdate) && LOAD(DigestFinal))
        return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "downloads are checked with OpenSSL's libcrypto; install it" LAP_PACKAGE(
                        "libssl3", "openssl@3", "openssl"));
}

lap_status lap_digest_available(lap_error *error) {
    return load(&(evp_functions){0}, error);
}

// `text` has room for the longer hash.
static lap_status hash_file(const evp_functions *evp, const char *path, bool sha1, bool as_blob, char *text,
                            lap_error *error) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    char chunk[CHUNK_BYTES];
    ssize_t count = snprintf(chunk, sizeof chunk, "blob %lld", (long long)lseek(file, 0, SEEK_END)) + 1;
    lseek(file, 0, SEEK_SET);
    void *context = evp->MD_CTX_new();
    bool ok = context && evp->DigestInit(context, sha1 ? evp->sha1() : evp->sha256()) &&
              (!as_blob || evp->DigestUpdate(context, chunk, (size_t)count));
    while (ok && (count = read(file, chunk, sizeof chunk)) > 0)
        ok = evp->DigestUpdate(context, chunk, (size_t)count);
    const char *cause = count < 0 ? strerror(errno) : "libcrypto failed";
    unsigned char hash[SHA256_DIGITS / 2];
    unsigned size = 0;
    ok = ok && count == 0 && evp->DigestFinal(context, hash, &size);
    evp->MD_CTX_free(context);
    close(file);
    for (size_t i = 0; ok && i < size; i++) sprintf(text + 2 * i, "%02x", hash[i]);
    return ok ? LAP_OK : LAP_FAIL(error, LAP_ERROR_IO, "cannot hash %s: %s", path, cause);
}

// On the hub a SHA-1 is Git's and a SHA-256 is LFS's, so that form is tried first.
lap_status lap_digest_matches(const char *path, const char *digest, bool *matches, lap_error *error) {
    evp_functions evp;
    LAP_TRY(load(&evp, error));
    const bool sha1 = strlen(digest) == SHA1_DIGITS;
    char text[SHA256_DIGITS + 1] = "";
    LAP_TRY(hash_file(&evp, path, sha1, sha1, text, error));
    if (strcmp(text, digest) != 0) LAP_TRY(hash_file(&evp, path, sha1, !sha1, text, error));
    *matches = strcmp(text, digest) == 0;
    return LAP_OK;
}
