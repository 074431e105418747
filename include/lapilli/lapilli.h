// Lapilli runs language models on GPUs and CPUs. This header includes the whole API. Back ends in shared
// libraries use lapilli/plugin.h instead.
//
// Errors:    a call that can fail returns a lap_status and fills the caller's lap_error, which may be NULL.
//            The library never prints, exits or aborts.
// Ownership: what `_open` or `_create` gives you, you pass to `_close` or `_free`; both accept NULL.
//            Pointers that an object returns live as long as the object.
// Growth:    a struct that you fill starts with its own size, and zero means the default in every other
//            field: `lap_context_options options = {.size = sizeof options, .device = "vulkan"};`.
//            NULL stands for all defaults. Structs that the library returns gain fields only at their end.
// Threads:   models and tokenizers are immutable and may be shared. A context serves one thread at a time.
#ifndef LAPILLI_LAPILLI_H
#define LAPILLI_LAPILLI_H

#include "lapilli/asset.h"
#include "lapilli/bench.h"
#include "lapilli/bundle.h"
#include "lapilli/chat.h"
#include "lapilli/compute.h"
#include "lapilli/context.h"
#include "lapilli/device.h"
#include "lapilli/doctor.h"
#include "lapilli/export.h"
#include "lapilli/generate.h"
#include "lapilli/model.h"
#include "lapilli/module.h"
#include "lapilli/plan.h"
#include "lapilli/report.h"
#include "lapilli/state.h"
#include "lapilli/status.h"
#include "lapilli/tokenizer.h"
#include "lapilli/tune.h"
#include "lapilli/verify.h"

#endif
