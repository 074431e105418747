"""Small models that between them use what the Vulkan and XNNPACK delegates can hold."""

from programs import Method, module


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
            (
                -x,
                x.floor(),
                x.ceil(),
                x**2,
                x.exp(),
                x.sin(),
                x.cos(),
                x.tanh(),
                x.sigmoid(),
                scalar * scalar,
            ),
            (positive.sqrt(), positive.rsqrt(), positive.log(), x.clamp(-0.5, 0.25), x.softmax(-1)),
            (
                F.gelu(x),
                F.hardswish(x),
                F.leaky_relu(x, 0.2),
                F.pad(x, (1, 2, 0, 3), value=1.5),
            ),
            [torch.cat([x, positive, -x, x * x, x + x][:count], count % 3) for count in range(2, 6)],
            (x.permute(2, 0, 1), x[:, 1:3], x.reshape(4, -1), x.split([1, 3], 2)),
            (torch.bmm(x, x.transpose(1, 2)), x[0].t() @ y),
        )

    return module(forward), (torch.randn(2, 3, 4), torch.randn(3, 1), torch.tensor(0.5))


def vision():
    import torch
    from torch import nn
    from torch.nn import functional as F

    def forward(self, x):
        y = F.relu6(self.norm(self.plain(x)))
        z = self.grouped(F.relu(self.depthwise(y)))
        return (
            (z, self.transposed(y), self.prelu(z), self.line(x.flatten(2)), z.amax(2, keepdim=True)),
            (F.max_pool2d(z, 3, 2, 1), F.max_pool2d(z, 2, 2, ceil_mode=True), F.max_pool2d(z, 2, 1, 0, 2)),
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
        transposed=nn.ConvTranspose2d(4, 6, 3, 2, 1, groups=2),
        prelu=nn.PReLU(6),
        line=nn.Conv1d(3, 2, 3),
        head=nn.Linear(6, 5),
    )
    nn.init.normal_(model.norm.running_mean)
    nn.init.normal_(model.prelu.weight)
    return model, (4 * torch.randn(2, 3, 9, 8),)


def dynamic():
    import torch
    from torch import nn

    def forward(self, ids):
        x = self.table(ids)
        y = self.layer(self.norm(x)).reshape(-1, 2, 4).sigmoid()
        return y.reshape(1, ids.shape[1], 8) + x, x.argmax(-1), x[0] @ x[0].t()

    model = network(forward, table=nn.Embedding(20, 8), norm=nn.RMSNorm(8, 1e-5), layer=nn.Linear(8, 8))
    nn.init.normal_(model.norm.weight)
    first, *more = [(torch.randint(20, (1, length)),) for length in [3, 2, 7]]
    return Method(model, first, {"inputs": ({1: torch.export.Dim("length", max=7)},)}, more)


def dynamic_picture():
    import torch
    from torch import nn

    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.GELU(), nn.MaxPool2d(2, 1), nn.AdaptiveAvgPool2d(1), nn.ReLU()
    )
    first, *more = [(torch.randn(1, 2, *size),) for size in [(6, 7), (12, 5), (5, 12)]]
    sizes = {axis: torch.export.Dim(f"size{axis}", min=5, max=12) for axis in [2, 3]}
    return Method(model, first, (sizes,), more)


def channels_last():
    import torch

    model = network(lambda self, x: self.layer(x).relu() * 2, layer=torch.nn.Conv2d(3, 3, 1))
    return model, (torch.randn(1, 3, 3, 3).to(memory_format=torch.channels_last),)


def unpartitioned():
    """The XNNPACK serializer takes these, though its partitioner leaves them out."""
    import torch

    def forward(x, y):
        return *x.max(2, keepdim=True), *x.max(3, keepdim=True), torch.nn.functional.elu(y, 0.7), y.clone()

    return module(forward), (torch.randn(2, 3, 4, 5), torch.randn(3, 4))


def layers(dtype="float32"):
    """A cumulative sum is for neither delegate, a layer norm only for Vulkan."""
    import torch
    from torch import nn

    def forward(self, x):
        return self.last(self.norm(self.middle(self.first(x).flatten(2).cumsum(1).tanh())).sigmoid())

    model = network(
        forward, first=nn.Conv2d(2, 3, 3), middle=nn.Linear(4, 8), norm=nn.LayerNorm(8), last=nn.Linear(8, 5)
    )
    return model.to(getattr(torch, dtype)), (torch.randn(1, 2, 4, 4).to(getattr(torch, dtype)),)


def layers_of_halves():
    """In f32, with weights that f16 holds exactly."""
    model, inputs = layers()
    return model.half().float(), inputs


def external_layers():
    from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted
    from programs import trace

    model, inputs = layers()
    traced = trace(model.eval(), Method(model, inputs)).module()
    delegate_external_constants_pass_unlifted(traced, lambda node: "weights")
    traced.eval = lambda: traced  # which an exported module refuses
    return traced, inputs


def accumulator():
    import torch

    def forward(self, x):
        before = self.total * 2
        self.total.add_(x)
        return before + self.total.sigmoid()

    model = network(forward)
    model.register_buffer("total", torch.randn(2, 4))
    return model, (torch.randn(2, 4),)


def vulkan_extras():
    import executorch.backends.vulkan.custom_ops_lib  # noqa: F401
    import torch

    def forward(logits, labels, x):
        extras = torch.ops.et_vk
        attended = extras.sdpa(x, x + 1, x * x, x[..., :3], 0.3)
        return (
            attended,
            extras.grid_priors(x, 8, 0.5),
            extras.fused_ce(logits, labels, 3.0),
            extras.linear_dW(x, x + 1),
        )

    return module(forward), (torch.randn(4, 6), torch.tensor([5, -100, 0, 2]), torch.randn(1, 2, 3, 5))


def residual():
    import torch
    from torch import nn
    from torch.nn import functional as F

    def forward(self, x):
        y = F.relu6(self.plain(x))
        y = F.max_pool2d(self.pointwise(F.relu(self.depthwise(y))) + y, 2)
        return (
            y,
            self.transposed(y),
            self.head(torch.cat([y, y * y], 1).mean((2, 3), keepdim=True).flatten(1)),
        )

    model = network(
        forward,
        plain=nn.Conv2d(3, 4, 3),
        depthwise=nn.Conv2d(4, 8, 3, padding=1, groups=4),
        pointwise=nn.Conv2d(8, 4, 1),
        transposed=nn.ConvTranspose2d(4, 3, 2),
        head=nn.Linear(8, 5),
    )
    return model, (6 * torch.randn(2, 3, 8, 8),)


def whole_steps(*shape):
    """Rows that rounding to int8 on the fly leaves as they are."""
    import torch

    steps = torch.randint(-128, 128, shape)
    steps[..., :2] = torch.tensor([-128, 127])
    return steps / 64


def linear():
    import torch

    return torch.nn.Sequential(torch.nn.Linear(64, 7), torch.nn.ReLU()), (whole_steps(3, 64),)


def linear_of_groups():
    import torch
    from torchao import quantization

    model, inputs = linear()
    groups = quantization.PerGroup(32)
    config = quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, weight_granularity=groups)
    quantization.quantize_(model, config)
    return model, inputs
