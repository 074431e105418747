// A chat's commands, such as /clear.
#ifndef LAP_CLI_CHAT_SLASH_H
#define LAP_CLI_CHAT_SLASH_H

#include "chat/conversation.h"

// True if the first word is a slash and letters. A path such as /usr/bin is a message.
bool lap_is_slash_command(const char *line);
lap_status lap_slash_command_run(lap_conversation *conversation, const char *line, lap_error *error);

#endif
