"""Vulkan and XNNPACK delegates, lifted and compared with eager PyTorch or ExecuTorch's own runtime."""

import numpy as np
import pytest
from programs import Method, arrays, check, execute, export, module

DELEGATES = ["vulkan", "xnnpack"]


def network(function, **layers):
    """A torch module whose forward is `function(self, *inputs)`."""
    import torch

    class Network(torch.nn.Module):
        def forward(self, *inputs):
            return function(self, *inputs)

    model = Network()
    for name, layer in layers.items():
        setattr(model, name, layer)
    return model


def elementwise():
    import torch
    from torch.nn import functional as F

    def forward(x, y, scalar):
        positive = x.abs() + 1.0  # Vulkan stores this 1.0 once, and the axis 1 below becomes a float too
        return (
            (x + y, x - y, x * y, y / positive, torch.minimum(x, y), torch.maximum(x, y), F.relu(x + scalar)),
            (-x, x.floor(), x.ceil(), x**2, x.exp(), x.sin(), x.cos(), x.tanh(), x.sigmoid(), scalar * scalar),
            (positive.sqrt(), positive.rsqrt(), positive.log(), x.clamp(-0.5, 0.25), x.softmax(-1)),
            (F.gelu(x), F.hardswish(x), F.leaky_relu(x, 0.2), F.elu(x, 0.7), F.pad(x, (1, 2, 0, 3), value=1.5)),
            (torch.cat([x, positive], 1), torch.cat([x, -x, x, positive, x], 2), x.permute(2, 0, 1)),
            (x[:, 1:3], x.reshape(4, -1), x.split([1, 3], 2), torch.bmm(x, x.transpose(1, 2))),
        )

    return module(forward), (torch.randn(2, 3, 4), torch.randn(3, 1), torch.tensor(0.5))


def vision(channels_last=False):
    import torch
    from torch import nn
    from torch.nn import functional as F

    def forward(self, x):
        y = F.relu6(self.norm(self.plain(x)))
        z = self.grouped(F.relu(self.depthwise(y)))
        return (
            (z, self.transposed(y), self.prelu(y), self.line(x.flatten(2))),
            (F.max_pool2d(y, 3, 2, 1), F.max_pool2d(y, 2, 2, ceil_mode=True), F.max_pool2d(y, 2, 1, 0, 2)),
            (F.avg_pool2d(y, 2), F.avg_pool2d(y, 3, 2, 1, count_include_pad=False)),
            [F.interpolate(y, (9, 4), mode="bilinear", align_corners=corners) for corners in [False, True]],
            self.head(z.mean((2, 3), keepdim=True).flatten(1)),
        )

    model = network(
        forward,
        plain=nn.Conv2d(3, 4, (3, 2), (2, 1), (1, 0)),
        norm=nn.BatchNorm2d(4),
        depthwise=nn.Conv2d(4, 8, 3, padding=2, dilation=2, groups=4),
        grouped=nn.Conv2d(8, 6, 1, groups=2, bias=False),
        transposed=nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
        prelu=nn.PReLU(4),
        line=nn.Conv1d(3, 2, 3),
        head=nn.Linear(6, 5),
    )
    nn.init.normal_(model.norm.running_mean)
    nn.init.normal_(model.prelu.weight)
    x = 4 * torch.randn(2, 3, 9, 8)
    return model, (x,)


def channels_last():
    import torch

    model = network(lambda self, x: self.layer(x).relu() * 2, layer=torch.nn.Conv2d(3, 3, 1))
    return model, (torch.randn(1, 3, 3, 3).to(memory_format=torch.channels_last),)


def dynamic():
    import torch

    def forward(self, ids):
        x = self.table(ids)
        y = self.layer(self.norm(x)).reshape(-1, 2, 4).sigmoid()
        return y.reshape(1, ids.shape[1], 8) + x, x.argmax(-1), x[0] @ x[0].t()

    nn = torch.nn
    model = network(forward, table=nn.Embedding(20, 8), norm=nn.RMSNorm(8, 1e-5), layer=nn.Linear(8, 8))
    nn.init.normal_(model.norm.weight)
    first, *more = [(torch.randint(20, (1, length)),) for length in [3, 2, 7]]
    return Method(model, first, {"inputs": ({1: torch.export.Dim("length", max=7)},)}, more)


@pytest.mark.parametrize("kind", DELEGATES)
@pytest.mark.parametrize("build", [elementwise, vision, dynamic])
def test_matches_pytorch(lapilli, device, build, kind):
    folder = export(build.__name__, build, kind=kind)
    assert f"{kind.title()}Backend".encode() in (folder / "model.pte").read_bytes()
    check(lapilli, folder, "--device", device, "--strict")


def test_xnnpack_takes_and_gives_tensors_in_memory_order(lapilli):
    check(lapilli, export("channels_last", channels_last, kind="xnnpack"), "--device", "cpu")
