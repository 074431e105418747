#include "arguments.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <algorithm>
#include <cstring>

namespace lapilli {
namespace {

using executorch::aten::SizesType;
using executorch::aten::Tensor;

bool is_row_major(const Tensor &tensor) {
    return std::is_sorted(tensor.dim_order().begin(), tensor.dim_order().end());
}

// Calls copy(bytes into a row-major array, bytes into the tensor) for each element.
template <typename Copy> void for_each_element(const Tensor &tensor, Copy copy) {
    size_t width = tensor.element_size();
    for (size_t i = 0, count = tensor.numel(); i < count; i++) {
        size_t offset = 0;
        for (size_t axis = tensor.dim(), rest = i; axis-- > 0; rest /= tensor.size(axis))
            offset += rest % tensor.size(axis) * tensor.strides()[axis];
        copy(i * width, offset * width, width);
    }
}

template <typename Number> void hold(Number number, Holder &holder) {
    holder.elements.resize(sizeof number);
    std::memcpy(holder.elements.data(), &number, sizeof number);
}

template <typename Number> Number first_of(const lap_array &array) {
    Number number;
    std::memcpy(&number, array.data, sizeof number);
    return number;
}

size_t count_of(const lap_array &array) {
    size_t count = 1;
    for (int32_t axis = 0; axis < array.rank; axis++) count *= array.shape[axis];
    return count;
}

// Vulkan's blobs may give a tensor other axes of size 1 than the program does.
Error resize(const lap_array &result, Tensor &tensor) {
    bool is_fixed = result.rank != tensor.dim() ||
                    tensor.shape_dynamism() == executorch::runtime::TensorShapeDynamism::STATIC;
    SizesType sizes[executorch::runtime::kTensorDimensionLimit];
    std::copy_n(result.shape, result.rank, sizes);
    bool fits =
        is_fixed || executorch::runtime::resize_tensor(tensor, {sizes, size_t(result.rank)}) == Error::Ok;
    if (fits && size_t(tensor.numel()) == count_of(result)) return Error::Ok;
    return fail(Error::InvalidArgument, "a result of %zu elements does not fit its tensor", count_of(result));
}

// The exporter declares every number as an integer, whatever it turns out to be.
Error write_number(const lap_array &result, EValue &value) {
    switch (result.rank == 0 ? result.dtype : LAP_DTYPE_U8) {
    case LAP_DTYPE_BOOL: value = EValue(first_of<uint8_t>(result) != 0); break;
    case LAP_DTYPE_I64: value = EValue(first_of<int64_t>(result)); break;
    case LAP_DTYPE_F64: value = EValue(first_of<double>(result)); break;
    default: return fail(Error::InvalidProgram, "a blob gives a tensor where its program takes a number");
    }
    return Error::Ok;
}

} // namespace

Error read_kind(const EValue &value, lap_argument &argument) {
    if (!value.isTensor() && !value.isScalar())
        return fail(Error::InvalidType, "a blob's arguments must be tensors or numbers");
    argument = {};
    argument.is_number = !value.isTensor();
    argument.array.dtype = value.isTensor() ? static_cast<lap_dtype>(value.toTensor().scalar_type())
                           : value.isBool() ? LAP_DTYPE_BOOL
                           : value.isInt()  ? LAP_DTYPE_I64
                                            : LAP_DTYPE_F64;
    return Error::Ok;
}

Error read_input(const EValue &value, Holder &holder, lap_argument &argument) {
    ET_CHECK_OK_OR_RETURN_ERROR(read_kind(value, argument));
    lap_array &array = argument.array;
    if (value.isBool()) hold(value.toBool(), holder);
    if (value.isInt()) hold(value.toInt(), holder);
    if (value.isDouble()) hold(value.toDouble(), holder);
    array.data = holder.elements.data();
    if (argument.is_number) return Error::Ok;

    const Tensor &tensor = value.toTensor();
    holder.shape.assign(tensor.sizes().begin(), tensor.sizes().end());
    array = {array.dtype, int32_t(tensor.dim()), holder.shape.data(), tensor.const_data_ptr()};
    if (is_row_major(tensor) || !array.data) return Error::Ok;
    holder.elements.resize(tensor.nbytes());
    for_each_element(tensor, [&](size_t ours, size_t theirs, size_t width) {
        std::memcpy(&holder.elements[ours], tensor.const_data_ptr<char>() + theirs, width);
    });
    array.data = holder.elements.data();
    return Error::Ok;
}

Error write_output(const lap_array &result, EValue &value) {
    if (!value.isTensor()) return write_number(result, value);
    Tensor &tensor = value.toTensor();
    ET_CHECK_OK_OR_RETURN_ERROR(resize(result, tensor));
    if (tensor.numel() == 0) return Error::Ok;
    char *memory = tensor.mutable_data_ptr<char>();
    if (!memory)
        return fail(Error::InvalidState, "an output has no memory; give it some with set_output_data_ptr");
    if (result.dtype != static_cast<lap_dtype>(tensor.scalar_type()))
        return fail(Error::InvalidProgram, "a blob gives %s where its program takes another dtype",
                    lap_dtype_name(result.dtype));
    if (is_row_major(tensor))
        std::memcpy(memory, result.data, tensor.nbytes());
    else
        for_each_element(tensor, [&](size_t ours, size_t theirs, size_t width) {
            std::memcpy(memory + theirs, static_cast<const char *>(result.data) + ours, width);
        });
    return Error::Ok;
}

} // namespace lapilli
