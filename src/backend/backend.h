// What the compiler hands to a back end, and what a back end offers.
#ifndef LAP_BACKEND_BACKEND_H
#define LAP_BACKEND_BACKEND_H

#include "backend/group.h"
#include "backend/verdicts.h"
#include "lapilli/doctor.h"
#include "os/clock.h"

// What a kernel rounds its operands to before it multiplies them. The checks take their error bounds from
// this.
typedef enum lap_precision {
    LAP_PRECISION_F32,
    LAP_PRECISION_INT16,
    LAP_PRECISION_F16,
    // A linear node's activations, symmetrically, with a scale for each LAP_INT8_BLOCK. The checks repeat
    // that.
    LAP_PRECISION_INT8,
    LAP_PRECISION_ANY_INT8, // in a way that is not known
} lap_precision;

enum { LAP_INT8_BLOCK = 32 };

// False for rounding to 8 bits what a statically quantized program has rounded already: the results would
// land on other codes than the program's own.
static inline bool lap_precision_suits(lap_precision precision, const lap_group *group) {
    return precision != LAP_PRECISION_INT8 || !group->main->inputs[0].storage->quant.scale;
}

// How a back end describes a kernel.
typedef struct lap_kernel_info {
    const char *name; // for people and their filters; NULL for no kernel
    lap_precision precision;
    // The features that it needs, as the back end's own bits. A kernel set is a mask of the allowed ones.
    unsigned needs;
    lap_codes codes; // as which any of its quantized activations may be held, besides as f32
} lap_kernel_info;

enum { LAP_ARENA_ALIGNMENT = 256 };

// Consecutive fusion groups on one back end. Their temporaries lie in an arena, which a back end may share
// between all its partitions: nothing in it outlives the run of one.
typedef struct lap_partition {
    struct lap_backend *backend;
    const lap_group *groups;
    size_t group_count;
    const size_t *offsets; // in the arena, by storage id; multiples of LAP_ARENA_ALIGNMENT
    size_t arena_bytes;
    const lap_storage **imports, **exports; // copied whole from the host before a run, and to it after
    size_t import_count, export_count;
    bool is_probe;                     // a check runs it once, and no observer is told
    const struct lap_partition *whole; // if this one is a prefix that a check has cut from another
} lap_partition;

// A partition made ready to run. Each back end extends it.
typedef struct lap_executable {
    const lap_partition *partition;
    size_t dispatches;
    int32_t position; // of the coming run, on which attention's work depends; -1 if the host does not know
} lap_executable;

// Some bytes of a state that the back end has admitted, or else of its arena.
typedef struct lap_extent {
    const lap_storage *state;
    size_t offset, bytes;
} lap_extent;

typedef enum lap_direction { LAP_TO_DEVICE, LAP_TO_HOST } lap_direction;

typedef struct lap_backend lap_backend;

typedef struct lap_backend_methods {
    // NULL if the back end can run the node, and otherwise why not. A matrix above max_binding_bytes is no
    // reason: it will be split.
    const char *(*refuses)(const lap_backend *backend, const lap_node *node);
    // The kernel that would run the group, or one without a name, which keeps the nodes from being fused. It
    // must compute every node of the group, so a back end declines any prologue or epilogue that it does not
    // know.
    lap_kernel_info (*kernel)(const lap_backend *backend, const lap_group *group);
    // The memory that a matrix takes in the back end's own layout.
    size_t (*matrix_bytes)(const lap_backend *backend, const lap_tensor *matrix);
    // Whether the device has its copy of a constant input already, from any back end that this one shares
    // with. NULL for one that shares nothing.
    bool (*is_loaded)(const lap_backend *backend, const lap_node *node, int input);
    // What a group needs on the device beyond its operands. NULL for too little to plan for.
    size_t (*scratch_bytes)(const lap_backend *backend, const lap_group *group);

    // What the verdict cache knows the group's kernel by. NULL for a back end without a driver to distrust.
    lap_variant (*variant)(const lap_backend *backend, const lap_group *group);

    // Takes in the constants and state that the back end has not seen yet. NULL if only `prepare` does.
    lap_status (*admit)(lap_backend *backend, const lap_partition *partition, lap_error *error);
    // Admits the partition, which outlives the result. The arena may lose its contents.
    lap_status (*prepare)(lap_backend *backend, const lap_partition *partition, lap_executable **executable,
                          lap_error *error);
    // `host` has the memory of the imports and exports, by storage id.
    lap_status (*run)(lap_backend *backend, lap_executable *executable, void *const *host, lap_error *error);
    lap_status (*transfer)(lap_backend *backend, lap_extent extent, void *host, lap_direction direction,
                           lap_error *error);
    // Fills states with zeros, all at once. NULL where a transfer for each costs no more.
    lap_status (*clear)(lap_backend *backend, const lap_storage *const *states, size_t count,
                        lap_error *error);
    // NULL for an accelerator whose ceilings are unknown.
    lap_status (*measure)(lap_backend *backend, lap_ceilings *ceilings, lap_error *error);
    void (*release)(lap_backend *backend, lap_executable *executable);
    void (*close)(lap_backend *backend);

    // For an accelerator that judges a graph as a whole, in place of `refuses`: gives each node's reason, or
    // NULL for those that it takes. It may first put the nodes in another order that means the same. It makes
    // its own fusion groups, by setting `continues` on their epilogues.
    lap_status (*claim)(lap_backend *backend, lap_graph *graph, const char **refusals, lap_error *error);
} lap_backend_methods;

// How a device has failed, which says what might work in its place.
typedef enum lap_fault {
    LAP_FAULT_NONE,
    LAP_FAULT_MEMORY, // an allocation failed
    LAP_FAULT_KERNEL, // a kernel has just been put on the blocklist
    LAP_FAULT_DEVICE, // it is lost, or of no use for the model
} lap_fault;

// Each back end extends it.
struct lap_backend {
    const lap_backend_methods *methods;
    lap_device_info device;
    const char *kernels;      // the one of device.kernel_sets in use
    size_t max_binding_bytes; // the largest tensor that a kernel can address
    int slack;                // by how many quantization steps a quantized result may be off
    bool is_cpu;              // only the CPU works in the host's memory; any other copies imports and exports
    bool is_reference;        // `kernels` is LAP_REFERENCE_KERNELS
    bool multiplies_f16;      // the operands of float models, as the user has allowed
    lap_cancel cancel;
    lap_load_progress *progress; // takes the user of `cancel`; may be NULL
    lap_fault fault;
    uint64_t identity;           // of a GPU's driver and this build's shaders, or of a plug-in
    lap_verdict_cache *verdicts; // may be NULL
    lap_observer *observer;
    void *observer_user;
};

// Tells the caller how many bytes of matrices have been loaded, and asks whether to go on.
static inline lap_status lap_go_on_loading(const lap_backend *backend, uint64_t done, uint64_t total,
                                           lap_error *error) {
    if (backend->progress && total) backend->progress(backend->cancel.user, backend->device.id, done, total);
    return lap_go_on(&backend->cancel, error);
}

// The size of the storage behind one of a node's inputs, as the back end would hold it.
size_t lap_backend_input_bytes(const lap_backend *backend, const lap_node *node, int index);

// Whether the options allow a float model to be multiplied in f16.
bool lap_wants_f16(const lap_context_options *options);

// Every device's first kernel set: the simplest kernels, in f32 throughout.
#define LAP_REFERENCE_KERNELS "reference"

// A device's first set that rounds activations to 8 bits. Those after it do so too.
#define LAP_INT8_KERNELS "int8"
// Stands for the last set before that one, on any device.
#define LAP_PRECISE_KERNELS "precise"

// `name` if it means the same on every device, and otherwise NULL: what a device passes on to the CPU.
const char *lap_common_kernel_set(const char *name);

// Finds `name` among the device's kernel sets; NULL picks the last and fastest.
lap_status lap_find_kernel_set(const lap_device_info *device, const char *name, size_t *index,
                               lap_error *error);

#endif
