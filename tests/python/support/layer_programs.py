"""Programs that each try a family of a network's layers in many ways, one output for each."""

from programs import Method, module


def kept_whole():
    """Operators that the exporter decomposes unless a delegate or its caller asks it not to."""
    import torch

    aten = torch.ops.aten

    whole = [aten.linear, aten.pixel_shuffle]
    whole += [aten.pixel_unshuffle, aten.glu, aten.reflection_pad2d, aten.replication_pad2d]
    return {"preserve_ops": [op.default for op in whole]}


def products():
    import torch
    from torch.nn import functional as F

    weight, bias = torch.randn(9, 7), torch.randn(9)

    def forward(x, y, integers):
        return (
            F.linear(x, weight, bias),
            F.linear(x.transpose(0, 1)[1:], weight),
            F.linear(x[0, 0], y[0].T, bias),
            x[0] @ weight.T.contiguous(),
            x @ y,
            torch.addmm(y[0, :5], x[0], y[1], beta=0.5, alpha=-2),
            torch.addmm(bias * torch.nan, x[1], weight.T, beta=0),
            x[0, :, :0] @ y[0, :0],
            integers @ integers.transpose(1, 2),
            torch.cdist(x, x[:1, :3], p=3),
            torch.cdist(x[0], x[1], p=torch.inf),
            F.pdist(x[0]),
            F.pdist(x[0].round(), p=0),
        )

    return module(forward), (torch.randn(3, 5, 7), torch.randn(3, 7, 9), torch.randint(-9, 9, (2, 3, 4)))


def convolutions():
    import torch
    from torch import nn
    from torch.nn import functional as F

    def normed(layer):
        norm = nn.BatchNorm2d(layer.out_channels)
        for values in [norm.weight, norm.bias, norm.running_mean, norm.running_var]:
            nn.init.uniform_(values, 0.5, 2)
        return nn.Sequential(layer, norm)

    class Convolutions(nn.Module):
        def __init__(self):
            super().__init__()
            self.line = nn.Conv1d(6, 9, 3, stride=2, padding=4, dilation=2, groups=3)
            self.volume = nn.Conv3d(2, 4, (2, 3, 1), stride=(1, 2, 3), padding=(1, 0, 1), groups=2)
            self.shared = normed(nn.Conv2d(6, 5, 1))
            self.images = nn.ModuleList(
                [
                    nn.Sequential(normed(nn.Conv2d(6, 17, 3, padding=1, bias=False)), nn.ReLU6()),
                    normed(nn.Conv2d(6, 12, (5, 3), stride=2, padding=2, groups=6)),
                    normed(nn.ConvTranspose2d(6, 4, 3, (2, 3), 1, (1, 2), groups=2, dilation=(2, 1))),
                    nn.Sequential(nn.ZeroPad2d((0, 1, 2, 1)), nn.Conv2d(6, 6, 3, 2, 1, groups=6)),
                    nn.Sequential(nn.ZeroPad2d((-1, 2, 1, 0)), nn.Conv2d(6, 2, 2)),
                    nn.Sequential(nn.ConstantPad2d(1, 3.0), nn.Conv2d(6, 2, 2)),
                    nn.Sequential(nn.ZeroPad2d(1), nn.ConvTranspose2d(6, 2, 2)),
                ]
            )

        def forward(self, x, weight):
            before_norm = self.shared[0](x)
            return (
                self.shared[1](before_norm),
                before_norm,
                *(layer(x) for layer in self.images),
                self.line(x[0, :, 0]),
                self.volume(x[None]),
                F.conv2d(F.pad(x[:, :4], (0, 0, 0, 0, 1, 1)), weight, weight[:, 0, 0, 0]),
                F.conv_transpose3d(x[None], weight[:2, None], stride=2),
            )

    return Convolutions(), (torch.randn(2, 6, 9, 11), torch.randn(4, 6, 2, 3))


def pools():
    import torch
    from torch.nn import functional as F

    def forward(x):
        ties = x.round()
        return (
            *F.max_pool1d(x[0], 3, 2, 1, return_indices=True),
            *F.max_pool2d(ties, (3, 2), 2, 1, (1, 2), ceil_mode=True, return_indices=True),
            *F.max_pool3d(ties, 2, (1, 2, 3), 1, return_indices=True),
            F.max_pool2d(x.sqrt(), 2),
            F.avg_pool1d(x[0], 4, 3, 2, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x[0], (2, 3), divisor_override=5),
            F.avg_pool3d(x, 3, 2, 1, ceil_mode=True),
            F.adaptive_avg_pool2d(x, (4, 13)),
            F.adaptive_avg_pool3d(x, (2, 7, 3)),
            *F.adaptive_max_pool2d(ties, (3, 4), return_indices=True),
            *F.adaptive_max_pool3d(ties[None], (2, 3, 4), return_indices=True),
        )

    return module(forward), (torch.randn(2, 5, 7, 10),)


def norms():
    import torch
    from torch.nn import functional as F

    # Copies, since the Vulkan exporter forgets where in its storage a constant starts.
    weight, bias, mean, variance = (row.clone() for row in torch.rand(4, 6) + 0.5)

    def forward(x):
        return (
            *torch.native_layer_norm(x + 100, [6], weight, bias, 1e-5),
            F.layer_norm(x.transpose(1, 2), [6, 6]),
            F.rms_norm(x, [6], weight, 0.1),
            F.rms_norm(x, [5, 6]),
            *torch.native_group_norm(x, weight, bias, 2, 6, 30, 3, 1e-5),
            F.batch_norm(x, mean, variance, weight, bias),
            F.batch_norm(x[:, :, 0, 0], x[0, :, 1, 1], variance),
            F.instance_norm(x),
            F.softmax(50 * x, 1),
            F.log_softmax(x, -1),
            F.softmax(x[0, 0, 0, 0], 0),
            F.glu(x, 1),
        )

    return module(forward), (torch.randn(2, 6, 5, 6),)


def attention():
    import torch
    from torch.nn.functional import scaled_dot_product_attention as attend

    def forward(query, keys, values, mask):
        return (
            attend(query, keys, values),
            attend(query, keys, values, mask),
            attend(query, keys, values, keys[0, 0, :, :5].T, scale=0.7),
            attend(query, keys[:, :2], values[:, :2], is_causal=True, enable_gqa=True),
        )

    mask = torch.rand(2, 1, 5, 7) < 0.6
    mask[0, 0, 2] = False
    return module(forward), (torch.randn(2, 4, 5, 8), torch.randn(2, 4, 7, 8), torch.randn(2, 4, 7, 3), mask)


def resampling():
    import torch
    from torch.nn import functional as F

    def forward(x, grid):
        last = x.permute(0, 3, 1, 2)  # its channels are innermost
        return (
            F.interpolate(last, scale_factor=(2, 1.7)),
            F.interpolate(x, (4, 13)),
            F.interpolate(last, (11, 5), mode="bilinear"),
            F.interpolate(x, scale_factor=1.6, mode="bilinear", align_corners=True),
            F.interpolate(x, (2, 3), mode="bilinear", antialias=True),
            F.interpolate(x, (9, 5), mode="bilinear", antialias=True, align_corners=True),
            F.pixel_shuffle(last, 2),
            F.pixel_unshuffle(x[0], 2),
            F.pad(last, (2, -1, 0, 3), value=-1.5),
            F.pad(x > 0, (1, 0), value=True),
            F.pad(last, (3, 1, -1, 2), mode="reflect"),
            F.pad(x, (9, 0, 1, -2), mode="replicate"),
            F.grid_sample(x, grid, "bilinear", "zeros", False),
            F.grid_sample(x, grid, "bilinear", "reflection", True),
            F.grid_sample(x, grid, "nearest", "border", False),
            F.grid_sample(x, grid, "bicubic", "reflection", False),
            F.grid_sample(x, grid, "bicubic", "zeros", True),
        )

    return module(forward), (torch.randn(2, 3, 6, 8), 1.5 * torch.randn(2, 4, 5, 2))


def indexing():
    import torch
    from torch.nn import functional as F

    table = torch.randn(6, 5)

    def forward(x, i, j):
        rows, cube = i.remainder(4), j.abs().expand(2, 3, 3)
        return (
            x[i],
            x[:, i, j],
            x[i, :, j],
            x[:, j[0], :, i].long(),
            x.index_put([i], x[0, 0]),
            torch.ops.aten.index_put(x, [None, i, None, i], x[0, 0, :, 0]),
            x.index_put([j, j], x[:1, 1], accumulate=True),
            x.index_put([x[:, :, 0, 0] > 0], table[0, 0]),
            x.index_select(2, rows),
            x[0].gather(1, cube),
            x[0].scatter(2, rows.expand(2, 2, 3), x[1]),
            x[0].scatter(0, cube, 2.5),
            x[0].scatter_add(1, cube, x[1]),
            x.masked_scatter(x[0, 0] > 0, -x),
            F.embedding(cube, table),
            F.embedding(rows, x[0, 0]),
        )

    return module(forward), (
        torch.randn(4, 5, 6, 7),
        torch.tensor([-1, 0, 2]),
        torch.tensor([[1], [-3], [1]]),
    )


def bags():
    import torch
    from torch.nn import functional as F

    table = torch.randn(9, 5)

    def forward(ids, offsets, weights):
        return (
            F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=weights),
            F.embedding_bag(ids, table, offsets, mode="mean", padding_idx=4),
            F.embedding_bag(ids, table, offsets, mode="max"),
            F.embedding_bag(ids[:6], table, offsets, include_last_offset=True),
        )

    return module(forward), (torch.tensor([1, 4, 8, 4, 0, 2, 2]), torch.tensor([0, 3, 3, 6]), torch.randn(7))


def masks():
    """The shapes of its results depend on its inputs."""
    import torch

    def forward(x, counts):
        mask = x > 0
        return (
            x.nonzero(),
            x.masked_select(mask[0]),
            x[mask],
            x[:, :, 0][mask[:, :, 1]].sum(),
            x.index_put([mask[:, :, 1]], x[0, 0]),
            x.repeat_interleave(counts, 0, output_size=6),
        )

    x = torch.randn(3, 4, 5).relu()
    others = [(0 * x, torch.tensor([6, 0, 0])), (x + 1, torch.tensor([2, 2, 2]))]
    return Method(module(forward), (x, torch.tensor([1, 0, 5])), more_inputs=others)


def gradients():
    import torch

    aten = torch.ops.aten

    def forward(x, y, weight):
        _, places = aten.max_pool2d_with_indices(x, [3, 3], [2, 2])
        settings, wanted = ([2, 2], [1, 0], [2, 1]), [True] * 3
        return (
            aten.max_pool2d_with_indices_backward(y[:, :4], x, [3, 3], [2, 2], [0, 0], [1, 1], False, places),
            *aten.convolution_backward(y, x, weight, [6], *settings, False, [0, 0], 2, wanted),
            *aten.convolution_backward(x, y, weight, [4], *settings, True, [1, 1], 2, wanted),
        )

    return module(forward), (torch.randn(3, 4, 8, 10), torch.randn(3, 6, 3, 4), torch.randn(6, 2, 3, 3))


def lookups():
    """Each method takes a tensor and indices that a test may replace."""
    import torch
    from torch.nn import functional as F

    table = torch.randn(4, 3)
    methods = {
        "embedding": lambda x, i: F.embedding(i, table),
        "index": lambda x, i: x[i + 0],
        "index_put": lambda x, i: x.index_put([i], x[0]),
        "index_select": lambda x, i: x.index_select(0, i),
        "gather": lambda x, i: x.gather(0, i[:, None]),
        "scatter": lambda x, i: x.scatter(0, i[:, None], 1.0),
    }
    return {name: (module(each), (torch.randn(4, 3), torch.tensor([3, 0]))) for name, each in methods.items()}


def tall_embedding():
    import torch

    return torch.nn.Embedding(70000, 4), (torch.tensor([0, 16383, 16384, 16385, 32768, 65536, 69999]),)


def large_gelu():
    """The start of Whisper's encoder, with sums whose cubes overflow a naive tanh."""
    import torch
    from torch.nn import functional as F

    weight = torch.eye(4)[:, :, None]

    def forward(x):
        y = F.conv1d(x, weight)
        return F.gelu(y), F.gelu(y, approximate="tanh")

    sizes = torch.logspace(0, 15, 32)
    return module(forward), (torch.cat([sizes, -sizes]).view(1, 4, 16),)


def linear():
    import torch

    return torch.nn.Linear(384, 200), (torch.randn(70, 384),)
