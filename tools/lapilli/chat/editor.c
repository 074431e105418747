#include "chat/editor.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hub/settings.h"
#include "os/library.h"
#include "os/overwrite.h"
#include "output.h"

#define HISTORY_SETTING "LAPILLI_HISTORY"

static void empty_history_file(void) {
    const char *path = lap_setting(HISTORY_SETTING);
    if (path && lap_content_of(path) == LAP_CONTENT_HISTORY && truncate(path, 0) != 0)
        lap_note("cannot empty the history in %s: %s", path, strerror(errno));
}

#ifdef LAP_HAVE_EDIT

#include <dlfcn.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <wchar.h>

#include "os/file.h"

#define FUNCTIONS(X) \
    X(el_init)       \
    X(el_end)        \
    X(el_gets) X(el_set) X(el_wset) X(el_source) X(el_resize) X(history_init) X(history_end) X(history)
#define DECLARE(name) __typeof__(name) *(name);
#define LOAD(name) loaded = loaded && (*(void **)&editor.name = dlsym(library, #name));

enum { HISTORY_LINES = 1000 };

// libedit's callbacks reach it here.
static struct lap_editor {
    FUNCTIONS(DECLARE)
    EditLine *line;
    History *past;
    lap_keyboard *keyboard;
    lap_arena arena;
    const char *prompt, *history_path;
    bool pasting, failed;
} editor;

static const char *give_prompt(EditLine *line) {
    (void)line;
    return editor.prompt;
}

// After the window has changed, or a shell has had the terminal.
static void redraw(EditLine *line) {
    editor.el_set(line, EL_PREP_TERM, 0);
    editor.el_set(line, EL_PREP_TERM, 1);
    editor.el_resize(line);
    fputs("\r", stderr);
    editor.el_set(line, EL_REFRESH);
}

static int give_character(EditLine *line, wchar_t *character) {
    for (mbstate_t state = {0};;) {
        const int key = lap_keyboard_next(editor.keyboard);
        if (key == LAP_KEY_WOKEN) {
            redraw(line);
            continue;
        }
        editor.failed = key < 0;
        if (editor.failed) return 0;
        const size_t length = mbrtowc(character, &(char){(char)key}, 1, &state);
        if (length <= 1) return 1;
        if (length == (size_t)-1) state = (mbstate_t){0};
    }
}

static unsigned char start_paste(EditLine *line, wint_t key) {
    (void)line, (void)key;
    editor.pasting = true;
    return CC_NORM;
}

static unsigned char end_paste(EditLine *line, wint_t key) {
    (void)line, (void)key;
    editor.pasting = false;
    return CC_NORM;
}

// The wide calls keep their texts without copying them.
static void configure(EditLine *line) {
    editor.el_set(line, EL_EDITOR, "emacs");
    editor.el_set(line, EL_PROMPT, give_prompt);
    editor.el_set(line, EL_HIST, editor.history, editor.past);
    // Between two calls the terminal would edit lines itself, and cut a long one that is pasted meanwhile.
    editor.el_set(line, EL_SETTY, "-x", "-icanon", "-echo", NULL);
    editor.el_wset(line, EL_GETCFN, give_character);
    editor.el_wset(line, EL_ADDFN, L"start-paste", L"", start_paste);
    editor.el_wset(line, EL_ADDFN, L"end-paste", L"", end_paste);
    static const char keys[][2][20] = {
        {"\\e[200~", "start-paste"},  {"\\e[201~", "end-paste"},     {"\\e[3~", "ed-delete-next-char"},
        {"\\e[1;5C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"},  {"^I", "ed-insert"},
        {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"},
    };
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        editor.el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
    editor.el_source(line, NULL); // ~/.editrc
}

// What was typed goes to disk only if the user has named a file for it, and not over something else.
static const char *find_history(lap_arena *arena) {
    const char *path = lap_setting(HISTORY_SETTING), *folder = path ? lap_path_folder(arena, path) : NULL;
    if (!folder) return NULL;
    lap_error error;
    if (lap_folder_create(folder, &error) == LAP_OK &&
        lap_overwrite_check(path, LAP_CONTENT_HISTORY, NULL, 0, &error) == LAP_OK)
        return path;
    lap_note("no history is kept: %s", error.message);
    return NULL;
}

// Messages are UTF-8, and in another locale libedit would drop characters.
static bool use_utf8(void) {
    return (setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0) ||
           setlocale(LC_CTYPE, "C.UTF-8");
}

lap_editor *lap_editor_open(lap_keyboard *keyboard) {
    void *library =
        lap_library_open((const char *const[]){"libedit.so.2", "libedit.so.0", "libedit.3.dylib", NULL});
    bool loaded = library != NULL;
    FUNCTIONS(LOAD)
    if (!loaded || !use_utf8()) return NULL;
    editor.keyboard = keyboard;
    editor.past = editor.history_init();
    editor.line = editor.el_init("lapilli", stdin, stderr, stderr);
    if (!editor.past || !editor.line) {
        lap_editor_close(&editor);
        return NULL;
    }
    HistEvent event;
    editor.history(editor.past, &event, H_SETSIZE, HISTORY_LINES);
    editor.history(editor.past, &event, H_SETUNIQUE, 1);
    editor.history_path = find_history(&editor.arena);
    if (editor.history_path) editor.history(editor.past, &event, H_LOAD, editor.history_path);
    configure(editor.line);
    lap_keyboard_wake_on(SIGWINCH);
    lap_keyboard_wake_on(SIGCONT);
    return &editor;
}

// A history that cannot be saved is no reason to fail. Only the user may read it.
static void save_history(lap_editor *e) {
    char *temporary = lap_arena_format(&e->arena, "%s.XXXXXX", e->history_path);
    const int file = temporary ? mkstemp(temporary) : -1;
    if (file < 0) return;
    close(file);
    if (e->history(e->past, &(HistEvent){0}, H_SAVE, temporary) < 0 ||
        rename(temporary, e->history_path) != 0)
        unlink(temporary);
}

void lap_editor_close(lap_editor *e) {
    if (!e) return;
    if (e->history_path) save_history(e);
    if (e->line) e->el_end(e->line);
    if (e->past) e->history_end(e->past);
    lap_arena_free(&e->arena);
    *e = (lap_editor){0};
}

void lap_editor_forget(lap_editor *e) {
    if (e) e->history(e->past, &(HistEvent){0}, H_CLEAR);
    empty_history_file();
}

const char *lap_editor_read(lap_editor *e, const char *prompt, bool *pasted) {
    int count;
    e->prompt = prompt;
    e->el_resize(e->line);
    e->el_set(e->line, EL_PREP_TERM, 1); // before the prompt invites typing
    fputs("\033[?2004h", stderr);        // has the terminal mark pasted text
    const char *line = e->el_gets(e->line, &count);
    if (e->failed || count <= 0) line = NULL;
    *pasted = e->pasting = e->pasting && line;
    if (!e->pasting) fputs("\033[?2004l", stderr);
    char *entry = line ? strndup(line, strcspn(line, "\n")) : NULL;
    if (entry && *entry) e->history(e->past, &(HistEvent){0}, H_ENTER, entry);
    free(entry);
    return line;
}

#else

lap_editor *lap_editor_open(lap_keyboard *keyboard) {
    (void)keyboard;
    return NULL;
}

void lap_editor_close(lap_editor *editor) {
    (void)editor;
}

void lap_editor_forget(lap_editor *editor) {
    (void)editor;
    empty_history_file();
}

const char *lap_editor_read(lap_editor *editor, const char *prompt, bool *pasted) {
    (void)editor, (void)prompt;
    *pasted = false;
    return NULL;
}

#endif
