#include "report.h"

#include <executorch/runtime/platform/platform.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "lapilli_executorch.h"

namespace lapilli {
namespace {

thread_local char last_failure[sizeof(lap_error)];

// ET_LOG would cut the text at 256 bytes.
void log(et_pal_log_level_t level, const char *text) {
    namespace et = executorch::runtime;
    et::pal_emit_log_message(et::pal_current_ticks(), level, "lapilli", "", 0, text, std::strlen(text));
}

Error code_of(lap_status status) {
    switch (status) {
    case LAP_ERROR_ARGUMENT: return Error::InvalidArgument;
    case LAP_ERROR_IO: return Error::AccessFailed;
    case LAP_ERROR_FORMAT: return Error::InvalidProgram;
    case LAP_ERROR_UNSUPPORTED: return Error::NotSupported;
    case LAP_ERROR_MEMORY: return Error::DelegateMemoryAllocationFailed;
    case LAP_ERROR_DEVICE: return Error::DelegateInvalidCompatibility;
    default: return Error::Internal;
    }
}

} // namespace

void note(const char *text) {
    log(kInfo, text);
}

Error fail(Error code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(last_failure, sizeof last_failure, format, arguments);
    va_end(arguments);
    log(kError, last_failure);
    return code;
}

Error fail(const lap_error &error) {
    return fail(code_of(error.status), "%s", error.message);
}

} // namespace lapilli

const char *lapilli_executorch_error(void) {
    return lapilli::last_failure;
}
