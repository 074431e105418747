#include "hub/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *lap_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// Joins the three, with the user's home folder for a "~" at the start.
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
    *path = lap_arena_format(arena, "%s%s%s%s", home, start, middle, end);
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
