#include "state.h"

#include <sys/stat.h>

#include "base/arith.h"

bool lap_state_exists(const char *path) {
    struct stat about;
    return path && stat(path, &about) == 0 && about.st_size > 0;
}

const lap_saved_state_info *lap_invocation_resumed(const lap_invocation *invocation) {
    static const lap_saved_state_info nothing;
    return invocation->state ? lap_saved_state_describe(invocation->state) : &nothing;
}

lap_status lap_invocation_resume(lap_invocation *invocation, lap_error *error) {
    const char *path = invocation->arguments.state;
    if (lap_state_exists(path))
        LAP_TRY(lap_saved_state_open(invocation->model, path, &invocation->state, error));
    LAP_TRY(lap_invocation_create_context(invocation, error));
    if (!invocation->state) return LAP_OK;
    const size_t length = (size_t)lap_context_describe(invocation->context)->length;
    return lap_context_restore(invocation->context, invocation->state,
                               LAP_MIN(lap_invocation_resumed(invocation)->token_count, length), error);
}

lap_status lap_invocation_save(const lap_invocation *invocation, const lap_saved_state_info *chat,
                               lap_error *error) {
    const lap_save_options options = {sizeof options, chat->messages, chat->message_count,
                                      chat->dropped_messages, chat->variables};
    const char *path = invocation->arguments.state;
    return path ? lap_context_save(invocation->context, path, &options, error) : LAP_OK;
}
