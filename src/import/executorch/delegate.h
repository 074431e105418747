// ExecuTorch's delegates. An exporter hands a part of a method to a back end, which compiles it into a blob.
// To lift a blob is to read it back into calls of our lowerings, so that it becomes part of the one graph.
#ifndef LAP_IMPORT_DELEGATE_H
#define LAP_IMPORT_DELEGATE_H

#include "import/executorch/frame.h"

// One call of a delegate. Its arguments are its inputs and then its outputs.
typedef struct lap_delegate_call {
    lap_call call;                    // with the importer and the graph, and no arguments
    const lap_pte_delegate *delegate; // has the blob, and is the owner in the keys of its state
    size_t count;
    lap_frame *frame;
    const int32_t *values; // the arguments, as indices of the frame's values
} lap_delegate_call;

// An index past the count is a failure. Tensors have PyTorch's axes, whatever their order in memory.
lap_arg lap_delegate_input(lap_delegate_call *call, size_t index);
// Whether an argument is sure to be no output: the method has given it a value, or its file has.
bool lap_delegate_has_input(const lap_delegate_call *call, size_t index);
// Casts a tensor to the dtype that the program declares.
void lap_delegate_output(lap_delegate_call *call, size_t index, lap_arg result);
// What the program declares an argument to be, with its order in memory; NULL if it is no tensor.
const lap_pte_tensor *lap_delegate_tensor(const lap_delegate_call *call, size_t index);

// A back end whose blobs can be lifted.
typedef struct lap_delegate {
    const char *backend; // such as "VulkanBackend"
    // When the program is opened: fails if the blob is damaged, and adds the operators that Lapilli lacks.
    // NULL if the blob is a method, which the reader has parsed.
    lap_status (*check)(lap_region blob, lap_missing *missing, lap_error *error);
    // Adds the blob's nodes to the graph, and leaves a failure there.
    void (*lift)(lap_delegate_call *call);
    // For a checked blob that runs outside its program: counts the arguments, and fails if named data is
    // missing. NULL if the blob cannot run so.
    lap_status (*survey)(const lap_pte *pte, const lap_pte_delegate *delegate, lap_arity *arity,
                         lap_error *error);
} lap_delegate;

extern const lap_delegate lap_own_delegate, lap_vulkan_delegate, lap_xnnpack_delegate;

// NULL if the back end's blobs cannot be lifted.
const lap_delegate *lap_find_delegate(const char *backend);

#endif
