"""The modules of test_hosted.py."""

import functools

from programs import Method, module


def network():
    import torch
    from torch import nn

    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Hardswish(), nn.Upsample(scale_factor=2)]
    layers[1].running_mean.normal_()
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 10))
    return model, (torch.randn(1, 3, 8, 8),)


@functools.cache
def sawtooth():
    """tests/executorch_app/custom_operator.cpp has its kernel."""
    import torch

    torch.library.define("custom::sawtooth", "(Tensor x) -> Tensor")
    torch.library.define("custom::sawtooth.out", "(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
    torch.library.impl("custom::sawtooth", "CompositeExplicitAutograd", lambda x: x - x.floor() - 0.5)
    return torch.ops.custom.sawtooth


def rows(count, width=64):
    import torch

    return (torch.randn(count, width),)


def interrupted():
    """One matrix on both sides of a custom operator, and a dynamic size that is used after it."""
    import torch

    class Interrupted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(64, 64)

        def forward(self, x):
            y = sawtooth()(self.layer(x).relu())
            return self.layer(y).view(x.shape[0], 8, 8).tanh()

    shapes = ({0: torch.export.Dim("rows", max=9)},)
    return Method(Interrupted(), rows(9), shapes, [rows(2), rows(5), rows(2), rows(1)])


def mixed():
    """XNNPACK takes the layer, and has no cumsum."""
    import torch

    layer = torch.nn.Linear(64, 16)
    model = module(lambda x: layer(x).cumsum(1))
    model.layer = layer
    return model, rows(3)


def accumulator():
    """State that starts at other than zero, and rows of any count."""
    import torch

    class Accumulator(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.arange(64.0))

        def forward(self, x):
            before = self.total * 2
            self.total.add_(x.sum(0))
            return before + x

    return Method(Accumulator(), rows(4), ({0: torch.export.Dim("rows", max=4)},))


def assorted():
    """Every kind of argument that crosses the border, and a branch."""
    import torch

    def forward(query, flags, half, ids):
        attended = torch.nn.functional.scaled_dot_product_attention(query, query, query, is_causal=True)
        branch = torch.cond(query.sum() > 0, torch.sin, torch.cos, (query,))
        return attended, branch, ~flags, half + 1, ids.sum(), torch.arange(7.0)[ids]

    def inputs(sign):
        return sign * torch.rand(1, 2, 3, 8), torch.rand(5) > 0.5, torch.rand(3).half(), torch.tensor([6, 0])

    return Method(module(forward), inputs(1), None, [inputs(-1)])


def numbers():
    """A size and a position cross from blob to blob, and a constant is an output too."""
    import torch

    table = torch.randn(64)

    def forward(x, position):
        start = position.item()
        torch._check(start >= 0)
        torch._check(start < 4)
        y = x[x.shape[0] // 2 :].narrow(1, start, 60)
        z = sawtooth()(y.sum(0))
        return z.expand(y.shape[0], -1) + table.narrow(0, start, 60), table

    shapes = (({0: torch.export.Dim.AUTO(max=9)}, None),)
    runs = [(*rows(count), torch.tensor([start])) for count, start in [(8, 1), (4, 3), (8, 0)]]
    return Method(module(forward), runs[0], shapes, runs[1:])


def unsupported():
    """Seven axes are one too many."""
    return module(lambda x: ((x + 1).view([2] * 7) * 2).cos().view(-1).sin()), rows(2)


def channels_last():
    import torch

    return module(lambda x: x * torch.arange(5.0)), (
        torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
    )


def quantized():
    import torch
    from torchao import quantization

    model = torch.nn.Sequential(torch.nn.Linear(64, 32))
    weights = {"weight_dtype": torch.int4, "weight_granularity": quantization.PerGroup(32)}
    quantization.quantize_(model, quantization.Int8DynamicActivationIntxWeightConfig(**weights))
    from torchao.utils import unwrap_tensor_subclass

    return unwrap_tensor_subclass(model), rows(5)


def shufflenet_v2():
    from networks import calibrated, picture
    from torchvision.models import shufflenet_v2_x1_0

    return calibrated(shufflenet_v2_x1_0(), picture())


def attention():
    """ExecuTorch's operators for a KV cache, as export_llama uses them."""
    import torch
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    class Attention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.zeros(1, 600, 2, 32))
            self.register_buffer("values", torch.zeros(1, 600, 2, 32))

        def forward(self, x, position):
            start = position.item()
            torch._check(start >= 0)
            torch.ops.llama.update_cache(x, self.keys, start)
            torch.ops.llama.update_cache(x + 1, self.values, start)
            return torch.ops.llama.custom_sdpa(x * 2, self.keys, self.values, start, None, 0.0, True)

    inputs = torch.randn(1, 250, 2, 32), torch.tensor([0])
    return Method(Attention(), inputs, ({1: torch.export.Dim("tokens", max=250)}, None))


def convolution():
    import torch

    return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU()), (torch.randn(1, 3, 8, 8),)
