// Line editing and history, through libedit.
#ifndef LAP_CLI_CHAT_EDITOR_H
#define LAP_CLI_CHAT_EDITOR_H

#include <stdbool.h>

#include "keyboard.h"

typedef struct lap_editor lap_editor;

// NULL if this build or this machine has no libedit. There is one editor at a time.
lap_editor *lap_editor_open(lap_keyboard *keyboard);
// Saves the history, if LAPILLI_HISTORY names a file for it. It takes NULL.
void lap_editor_close(lap_editor *editor);
// Empties the history, and that file even if the editor is NULL.
void lap_editor_forget(lap_editor *editor);

// A line with its newline, valid until the next call; NULL at the end or an interruption. `*pasted` says that
// the newline was a part of pasted text.
const char *lap_editor_read(lap_editor *editor, const char *prompt, bool *pasted);

#endif
