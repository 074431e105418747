#include "report/redact.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/arith.h"
#include "os/file.h"

#define HIDDEN "(hidden)"

typedef struct names {
    const char *all[5]; // some are NULL
    struct utsname system;
    char account[1024];
} names;

static void find_names(names *n) {
    struct passwd entry, *account = NULL;
    const char *home = getenv("HOME");
    getpwuid_r(getuid(), &entry, n->account, sizeof n->account, &account);
    n->all[0] = account ? account->pw_name : NULL;
    n->all[1] = getenv("USER");
    n->all[2] = getenv("LOGNAME");
    n->all[3] = home ? lap_path_name(home) : NULL;
    n->all[4] = uname(&n->system) == 0 ? n->system.nodename : NULL;
}

// The length of the longest name that stands at `at` as a whole word, or 0.
static size_t name_at(const names *n, const char *line, const char *at) {
    size_t longest = 0;
    if (at > line && isalnum((unsigned char)at[-1])) return 0;
    for (size_t i = 0; i < LAP_COUNT(n->all); i++) {
        size_t length = n->all[i] ? strlen(n->all[i]) : 0;
        if (length > longest && strncmp(at, n->all[i], length) == 0 && !isalnum((unsigned char)at[length]))
            longest = length;
    }
    return longest;
}

// A folder's name may hold anything, so nothing tells where one path ends and the next starts. All goes from
// the word with the first slash to the last slash, which leaves the name of one file.
bool lap_append_redacted(lap_bytes *page, const char *line) {
    names n;
    find_names(&n);
    const char *folders = strchr(line, '/');
    while (folders && folders > line && !strchr(" =:('", folders[-1])) folders--;
    bool ok = true;
    for (const char *at = line; ok && *at;) {
        size_t name = name_at(&n, line, at);
        if (folders && at >= folders) {
            at = strrchr(line, '/') + 1;
            folders = NULL;
        } else if (name) {
            ok = lap_bytes_append(page, HIDDEN, strlen(HIDDEN));
            at += name;
        } else {
            ok = LAP_PUSH(page, iscntrl((unsigned char)*at) ? '?' : *at);
            at++;
        }
    }
    return ok;
}
