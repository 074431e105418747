// Loading liblapilli_executorch registers "LapilliBackend" with ExecuTorch, and "VulkanBackend" if it has
// none. An app needs nothing from this header, which is for those that cannot reach ExecuTorch's back-end
// options.
#ifndef LAPILLI_EXECUTORCH_H
#define LAPILLI_EXECUTORCH_H

#include "lapilli/status.h"

// Sets an option for the methods that are loaded from now on, as executorch::runtime::set_option does. A NULL
// value unsets it. False, with an error, if the key is unknown or the value is not of its kind.
LAP_API bool lapilli_executorch_set_option(const char *key, const char *value);

// The message of the calling thread's last failure in the delegate, or "". ExecuTorch's log has it too.
LAP_API const char *lapilli_executorch_error(void);

#endif
