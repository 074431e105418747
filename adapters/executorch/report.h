// Failures and notes, as ExecuTorch takes them.
#ifndef LAP_EXECUTORCH_REPORT_H
#define LAP_EXECUTORCH_REPORT_H

#include <executorch/runtime/core/error.h>

#include <exception>
#include <new>

#include "lapilli/status.h"

namespace lapilli {

using executorch::runtime::Error;

void note(const char *text);

// These log the message, keep it for lapilli_executorch_error, and give ExecuTorch's code.
Error fail(Error code, const char *format, ...) __attribute__((format(printf, 2, 3)));
Error fail(const lap_error &error);

// No exception may reach ExecuTorch, which can be built without them.
template <typename Function> Error guarded(Function function) noexcept {
    try {
        return function();
    } catch (const std::bad_alloc &) {
        return fail(Error::MemoryAllocationFailed, "out of memory");
    } catch (const std::exception &exception) {
        return fail(Error::Internal, "%s", exception.what());
    }
}

} // namespace lapilli

#endif
