// What the compiler hands to a back end, and what a back end offers.
#ifndef LAP_BACKEND_BACKEND_H
#define LAP_BACKEND_BACKEND_H

#include "backend/verdicts.h"
#include "graph/graph.h"
#include "lapilli/doctor.h"
#include "os/clock.h"

// The nodes that one kernel computes: `main` alone, or a linear node or a convolution with the neighbours
// fused into it. What follows a convolution fills its storage, and has every operand laid out like the
// convolution's result.
typedef enum lap_role {
    LAP_ROLE_NORM,       // gives main's input
    LAP_ROLE_MAIN,       //
    LAP_ROLE_UP,         // a second linear node on main's input
    LAP_ROLE_GATED,      // of main and up
    LAP_ROLE_ADD,        // of main and a residual
    LAP_ROLE_ACTIVATION, // of a convolution's result so far: a clamp, hardswish, SiLU, GELU, sigmoid or snap
    LAP_ROLE_ROPE,       // of main
    LAP_ROLE_CACHE,      // writes the result so far to a cache
    LAP_ROLE_COUNT = LAP_ROLE_CACHE + 5, // the nodes of a step that `claim` has made follow main in order
} lap_role;

typedef union lap_group {
    struct {
        const lap_node *prologue, *main;
    };
    const lap_node *node[LAP_ROLE_COUNT]; // NULL where a role is not filled
} lap_group;

enum { LAP_MAX_GROUP_INPUTS = LAP_ROLE_COUNT * LAP_MAX_INPUTS };

// What a step reads and writes in memory. Values passed between its nodes have none.
size_t lap_group_inputs(const lap_group *group, const lap_value *inputs[LAP_MAX_GROUP_INPUTS]);
const lap_value *lap_group_output(const lap_group *group);

// Both: its inputs, then its output.
typedef struct lap_operands {
    const lap_value *values[LAP_MAX_GROUP_INPUTS + 1];
    size_t count;
} lap_operands;
lap_operands lap_group_operands(const lap_group *group);

// What the step adds to its product, or NULL.
const lap_value *lap_group_residual(const lap_group *group);

// "rms_norm+linear"
typedef struct lap_group_text {
    char text[128];
} lap_group_text;
lap_group_text lap_group_print(const lap_group *group);

enum { LAP_ARENA_ALIGNMENT = 256 };

// Consecutive steps on one back end. Their temporaries lie in an arena, which a back end may share between
// all its partitions: nothing in it outlives the run of one.
typedef struct lap_partition {
    struct lap_backend *backend;
    const lap_group *groups;
    size_t group_count;
    const size_t *offsets; // in the arena, by storage id; multiples of LAP_ARENA_ALIGNMENT
    size_t arena_bytes;
    const lap_storage **imports, **exports; // copied whole from the host before a run, and to it after
    size_t import_count, export_count;
    bool is_probe;                     // a check runs it once, and no observer is told
    const struct lap_partition *whole; // if a check has cut this one from its start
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
    // The kernel that would run the step, or NULL if there is none, which keeps its nodes from being fused.
    const char *(*kernel)(const lap_backend *backend, const lap_group *group);
    // The memory that a matrix takes in the back end's own layout.
    size_t (*matrix_bytes)(const lap_backend *backend, const lap_tensor *matrix);
    // What a step needs on the device beyond its operands. NULL for too little to plan for.
    size_t (*scratch_bytes)(const lap_backend *backend, const lap_group *group);

    // What the verdict cache knows the step's kernel by. NULL for a back end without a driver to distrust.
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
    // NULL for an accelerator whose ceilings are unknown.
    lap_status (*measure)(lap_backend *backend, lap_ceilings *ceilings, lap_error *error);
    void (*release)(lap_backend *backend, lap_executable *executable);
    void (*close)(lap_backend *backend);

    // For an accelerator that judges a graph as a whole, in place of `refuses`: gives each node's reason, or
    // NULL for those that it takes. It may first put the nodes in another order that means the same. It makes
    // its own steps, by saying which nodes continue one.
    lap_status (*claim)(lap_backend *backend, lap_graph *graph, const char **refusals, lap_error *error);
} lap_backend_methods;

// How a device has failed, which says what might work in its place.
typedef enum lap_fault {
    LAP_FAULT_NONE,
    LAP_FAULT_MEMORY, // an allocation failed
    LAP_FAULT_KERNEL, // a kernel has just been set aside
    LAP_FAULT_DEVICE, // it is lost, or of no use for the model
} lap_fault;

// Each back end extends it.
struct lap_backend {
    const lap_backend_methods *methods;
    lap_device_info device;
    const char *kernels;      // the one of device.kernel_sets in use
    size_t max_binding_bytes; // the largest tensor that a kernel can address
    int slack;                // how many steps an operator's result may be off, where it lies on levels
    lap_cancel cancel;
    lap_fault fault;
    uint64_t identity;           // of a GPU's driver and this build's shaders, or of a plug-in
    lap_verdict_cache *verdicts; // may be NULL
    lap_observer *observer;
    void *observer_user;
};

// Only the CPU works in the host's memory. Any other back end copies imports and exports.
bool lap_backend_is_cpu(const lap_backend *backend);

// The size of the storage behind one of a node's inputs, as the back end would hold it.
size_t lap_backend_input_bytes(const lap_backend *backend, const lap_node *node, int index);

// Every device's first kernel set: the plainest kernels, in f32 throughout.
#define LAP_REFERENCE_KERNELS "reference"

// Finds `name` among the device's kernel sets; NULL picks the last and fastest.
lap_status lap_find_kernel_set(const lap_device_info *device, const char *name, size_t *index,
                               lap_error *error);

#endif
