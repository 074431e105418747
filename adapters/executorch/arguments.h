// ExecuTorch's values as Lapilli's arrays, and back.
#ifndef LAP_EXECUTORCH_ARGUMENTS_H
#define LAP_EXECUTORCH_ARGUMENTS_H

#include <executorch/runtime/core/evalue.h>

#include <vector>

#include "lapilli/bundle.h"
#include "report.h"

namespace lapilli {

using executorch::runtime::EValue;

// What an argument points to, besides the value itself. Kept between runs, so that they allocate nothing.
struct Holder {
    std::vector<int64_t> shape;
    std::vector<char> elements; // of a number, or of a tensor that is not row-major
};

// An output gives only its kind and dtype.
Error read_input(const EValue &value, Holder &holder, lap_argument &argument);
Error read_kind(const EValue &value, lap_argument &argument);

// Resizes a dynamic tensor.
Error write_output(const lap_array &result, EValue &value);

} // namespace lapilli

#endif
