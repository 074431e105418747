// The messages of a chat, and its turns.
#ifndef LAP_CLI_CHAT_CONVERSATION_H
#define LAP_CLI_CHAT_CONVERSATION_H

#include "chat/editor.h"
#include "invocation.h"

// Start from one that has only its invocation. The system prompt and the variables are in the invocation's
// arguments.
typedef struct lap_conversation {
    lap_invocation *invocation;
    const char *source; // of the template
    lap_template *chat_template;
    // The first is the place of the system prompt. The others own their content.
    LAP_LIST(lap_message) messages;
    bool verbose;       // notes each answer's speed
    lap_editor *editor; // whose history /clear empties; or NULL
    bool ended;
} lap_conversation;

// Opens the model, its template and a context, and goes on from --state.
lap_status lap_conversation_open(lap_conversation *conversation, lap_error *error);
void lap_conversation_close(lap_conversation *conversation);

// Answers the user's text. A turn that fails, or gets no answer, is not remembered.
lap_status lap_conversation_turn(lap_conversation *conversation, const lap_bytes *text, lap_error *error);
// Forgets all but the system prompt, in the context too.
void lap_conversation_clear(lap_conversation *conversation);
// Brings the file of --state up to date, as each turn does.
lap_status lap_conversation_save(lap_conversation *conversation, lap_error *error);

// Whether the template takes these variables.
lap_status lap_conversation_check_variables(const lap_conversation *conversation, const char *variables,
                                            lap_error *error);

#endif
