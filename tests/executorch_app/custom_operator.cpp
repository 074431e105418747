// A kernel that only ExecuTorch has: custom::sawtooth(x) is x - floor(x), less a half.
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/kernel/kernel_runtime_context.h>
#include <executorch/runtime/kernel/operator_registry.h>

#include <cmath>

using namespace executorch::runtime;

static void sawtooth(KernelRuntimeContext &context, Span<EValue *> stack) {
    auto &x = stack[0]->toTensor(), &y = stack[1]->toTensor();
    if (resize_tensor(y, x.sizes()) != Error::Ok) return context.fail(Error::InvalidArgument);
    for (ssize_t i = 0; i < x.numel(); i++) {
        float element = x.const_data_ptr<float>()[i];
        y.mutable_data_ptr<float>()[i] = element - std::floor(element) - 0.5F;
    }
}

[[maybe_unused]] static const Error registered = register_kernel(Kernel("custom::sawtooth.out", sawtooth));
