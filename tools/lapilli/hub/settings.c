#include "hub/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/arith.h"

enum { MAX_SECONDS = 3600 };

const char *lap_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool lap_setting_is_on(const char *name) {
    static const char *const truths[] = {"1", "on", "yes", "true"};
    const char *value = lap_setting(name);
    for (size_t i = 0; value && i < LAP_COUNT(truths); i++)
        if (strcasecmp(value, truths[i]) == 0) return true;
    return false;
}

long lap_setting_seconds(const char *name, long usual) {
    const char *value = lap_setting(name);
    long seconds = value ? strtol(value, NULL, 10) : 0;
    return seconds > 0 ? LAP_MIN(seconds, MAX_SECONDS) : usual;
}

const char *lap_setting_offline(void) {
    const char *name = lap_setting("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    return lap_setting_is_on(name) ? name : NULL;
}

// Replaces $NAME and ${NAME} where that variable is set. NULL if memory runs out.
static const char *substitute(lap_arena *arena, const char *text) {
    for (size_t at = 0; text && text[at]; at++) {
        if (text[at] != '$') continue;
        const bool braced = text[at + 1] == '{';
        const char *start = text + at + 1 + braced, *end = start;
        while (isalnum((unsigned char)*end) || *end == '_') end++;
        const char *name = lap_arena_text(arena, start, (size_t)(end - start));
        if (!name) return NULL;
        const char *value = braced && *end != '}' ? NULL : getenv(name);
        if (!value) continue;
        text = lap_arena_format(arena, "%.*s%s%s", (int)at, text, value, end + braced);
        at += strlen(value) - 1;
    }
    return text;
}

// Joins the three, with the user's home folder for a "~" at the start, and with variables replaced.
static lap_status expand(lap_arena *arena, const char *start, const char *middle, const char *end,
                         const char **path, lap_error *error) {
    const char *home = "";
    if (start[0] == '~' && (start[1] == '/' || !start[1])) {
        home = lap_setting("HOME");
        const struct passwd *user = home ? NULL : getpwuid(getuid());
        if (user) home = user->pw_dir;
        if (!home) return LAP_FAIL(error, LAP_ERROR_IO, "there is no home folder for downloads; set HF_HOME");
        start++;
    }
    *path = substitute(arena, lap_arena_format(arena, "%s%s%s%s", home, start, middle, end));
    return *path ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_setting_path(lap_arena *arena, const char *variable, const char *name, const char **path,
                            lap_error *error) {
    const char *own = lap_setting(variable), *home = lap_setting("HF_HOME");
    const char *caches = lap_setting("XDG_CACHE_HOME");
    if (own) return expand(arena, own, "", "", path, error);
    if (home) return expand(arena, home, "/", name, path, error);
    return expand(arena, caches ? caches : "~/.cache", "/huggingface/", name, path, error);
}

void lap_trim(char *text) {
    size_t start = 0, end = strlen(text);
    while (start < end && isspace((unsigned char)text[start])) start++;
    while (start < end && isspace((unsigned char)text[end - 1])) end--;
    memmove(text, text + start, end - start);
    text[end - start] = '\0';
}

void lap_read_trimmed(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "r");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file) fclose(file);
    lap_trim(text);
}
