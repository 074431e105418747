// A model at work on a device: its weights there, its activations, and the tokens it has seen.
#ifndef LAPILLI_CONTEXT_H
#define LAPILLI_CONTEXT_H

#include "lapilli/device.h"
#include "lapilli/model.h"

typedef struct lap_context lap_context;

typedef enum lap_inspection { LAP_INSPECT_NOTHING, LAP_INSPECT_STATISTICS, LAP_INSPECT_CODE } lap_inspection;

// One kernel that has run, or one submission of several to a GPU.
typedef struct lap_event {
    const char *kernel;    // NULL for a submission, as the host timed it; its kernels follow it
    const char *device;    // an id
    const char *operators; // such as "rms_norm+linear"; "" for a copy to or from the host
    const char *name;      // of the main node
    double start, seconds; // on the clock CLOCK_MONOTONIC
    double bytes;          // that it must read and write at the least
    double operations;     // a multiply-add counts as two
} lap_event;

// The event's text is valid only during the call, which runs on the calling thread.
typedef void lap_observer(void *user, const lap_event *event);

// `done` of `total` bytes of weights have been repacked for the device with this id. A load may count up more
// than once, as when "auto" tries two devices, and not at all for weights that are used where they lie.
typedef void lap_load_progress(void *user, const char *device, uint64_t done, uint64_t total);

typedef struct lap_context_options {
    size_t size;
    // One of LAP_DEVICE_NAMES; "auto" by default. A named device is used, or the call fails.
    // "auto" takes the faster of the CPU and the GPU, which it measures once for each shape of model, and
    // never a software device. "vulkan" or "opencl" takes one if there is no other.
    const char *device;
    // One of the device's kernel_sets; by default its fastest. "reference" also keeps the KV cache in f32.
    // "precise" is, on any device, the fastest that does not round activations to 8 bits.
    const char *kernels;
    int32_t length;  // tokens that the context holds; by default as trained, up to 4096 and what fits
    int32_t batch;   // most prompt tokens computed in one step; by default 512, or what fits
    int32_t threads; // by default as many as suit the cores
    bool strict;     // fail rather than run any node on another device
    // Keeps within another device's limits: a name from lap_profile_name, or a `vulkaninfo --json` file.
    const char *limits;
    const char *kv_cache;     // "f32", "f16" (the default) or "q8"
    const char *cache_folder; // for compiled shaders and measurements; by default the user's, and "" for none
    uint64_t gpu_memory;      // bytes; by default the GPU's whole heap
    // Asked while weights load, between submissions to a GPU, and between steps on the CPU. True ends the
    // call with LAP_ERROR_CANCELLED. It runs on the calling thread.
    bool (*cancelled)(void *user);
    void *user;
    // The time that one submission to a GPU should stay under. By default 100, and no bound on a discrete
    // GPU. -1 is no bound.
    int32_t submit_ms;
    lap_inspection inspect; // has a plan compile its kernels, for lap_plan_kernel
    // By default a GPU kernel is compared with the CPU the first time that a driver runs it, and set aside if
    // it is wrong. This skips that, and ignores earlier verdicts.
    bool no_self_check;
    lap_observer *observer; // has every kernel timed, which slows a GPU a little
    void *observer_user;
    // These two also get `user`, and run on the calling thread. They must not call the library.
    lap_load_progress *progress;
    void (*log)(void *user, const char *note); // each of lap_context_info.notes, as it is made
    // "f32" by default. "f16" lets float convolutions and matrix products multiply in f16, which Arm CPUs
    // and GPUs do faster. A note says so if the device cannot.
    const char *precision;
} lap_context_options;

// All the work so far, counted as it ran. Sampling is a node too. Where the device is an NPU or a plug-in,
// the `gpu_` counts are its own.
typedef struct lap_tally {
    uint64_t nodes, gpu_nodes;
    double operations, gpu_operations;
    uint64_t copied_bytes; // between the host and other devices, apart from the weights
    double check_seconds;  // in the self-check, with the compiling of the shaders that it tries
} lap_tally;

typedef struct lap_context_info {
    const lap_device_info *device;
    const char *kernels;
    int32_t length;
    int32_t position;      // tokens held now
    size_t nodes;          // in the last step
    size_t fallback_nodes; // those of them that ran elsewhere in place of `device`
    size_t dispatches;     // kernel launches in the last step
    // Sentences for the user, on what was chosen for them and what was recovered from. Ends with NULL. A
    // recovery adds one, and may change `device` and `kernels`.
    const char *const *notes;
    const lap_tally *tally;
    const char *rest; // the id of the device that is offered what an NPU or a plug-in leaves; otherwise NULL
} lap_context_info;

// Brings the weights to the device, unless another context of the model has them there, and prepares
// decoding. The model must outlive the context.
LAP_API lap_status lap_context_create(const lap_model *model, const lap_context_options *options,
                                      lap_context **context, lap_error *error);
LAP_API void lap_context_free(lap_context *context);

LAP_API const lap_context_info *lap_context_describe(const lap_context *context);

// Any thread may call this while another uses the context. From `true` until `false`, the call that is
// computing and any later ones end with LAP_ERROR_CANCELLED.
LAP_API void lap_context_cancel(lap_context *context, bool cancelled);

// Gives back the context's memory and threads, and the weights unless another context uses them. It keeps its
// tokens: the next call that computes loads the weights and prefills those again.
LAP_API void lap_context_trim(lap_context *context);

// Appends `count` tokens, and writes the logits that follow each of the last `rows` of them to
// logits[rows][vocabulary]. `rows` may be 0. On failure the context holds what it held before.
LAP_API lap_status lap_context_feed(lap_context *context, const int32_t *tokens, size_t count, float *logits,
                                    size_t rows, lap_error *error);

// Appends `count` tokens, and gives the likeliest next one, picked on the device.
LAP_API lap_status lap_context_feed_greedy(lap_context *context, const int32_t *tokens, size_t count,
                                           int32_t *next, lap_error *error);

// Forgets all but the first `position` tokens.
LAP_API lap_status lap_context_rewind(lap_context *context, int32_t position, lap_error *error);

#endif
