"""Quantized modules for programs.export. Each layer has an input and an output of its own, so that its
error is its own too."""

from programs import Method


def side_by_side(layers):
    import torch

    class SideBySide(torch.nn.ModuleList):
        def forward(self, *inputs):
            return tuple(layer(x) for layer, x in zip(self, inputs, strict=True))

    return SideBySide(layers)


def on_grid(*shape):
    """Rows that dynamic quantization leaves as they are: multiples of a step, from -100 to 155 of them."""
    import torch

    codes = torch.randint(-100, 156, shape)
    codes[..., 0], codes[..., 1] = -100, 155
    return codes / 64


def torchao_layers(*specs):
    """Each spec is (mode, bits, group, inputs, outputs). A group of 0 is a whole row."""
    import torch
    from torchao import quantization as ao

    layers, inputs = [], []
    for number, (mode, bits, group, k, n) in enumerate(specs):
        dtype, share = getattr(torch, f"int{bits}"), ao.PerGroup(group) if group else ao.PerAxis(0)
        mapping = ao.MappingType.ASYMMETRIC if "asymmetric" in mode else ao.MappingType.SYMMETRIC
        config = ao.IntxWeightOnlyConfig(dtype, share, mapping)
        if "dynamic" in mode:
            config = ao.Int8DynamicActivationIntxWeightConfig(dtype, share, mapping)
        if "embedding" in mode:
            layers.append(torch.nn.Embedding(n, k))
            inputs.append(torch.tensor([[0, n - 1, 3, 3, n // 2]]))
        else:
            layers.append(torch.nn.Linear(k, n, bias=number % 2 == 0))
            inputs.append(on_grid(1, 5, k))
        ao.quantize_(layers[-1], config, lambda *_: True)
    noisy = tuple(torch.randn_like(x) if x.is_floating_point() else x for x in inputs)
    return Method(side_by_side(layers), tuple(inputs), more_inputs=[noisy])


def fused():
    """The back end's option that gives embedding_byte, _4bit and _2bit, and a quantized add."""
    import executorch.kernels.quantized  # noqa: F401  (their out variants)

    return {"do_quant_fusion_and_const_prop": True}


def linears(*sizes):
    import torch

    layers = [torch.nn.Linear(k, n, bias=number % 2 == 0) for number, (k, n) in enumerate(sizes)]
    inputs = tuple(on_grid(3, k) for k, _ in sizes)
    return Method(side_by_side(layers), inputs, more_inputs=[tuple(map(torch.randn_like, inputs))])


def float_layers():
    """A tied embedding and head, a weight that is stored transposed, and rows that fill no blocks."""
    import torch

    class Layers(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.odd = torch.nn.Embedding(64, 320), torch.nn.Linear(40, 16, bias=False)
            self.columns = torch.nn.Parameter(torch.randn(320, 40))

        def forward(self, ids):
            x = self.table(ids)
            return x, torch.nn.functional.linear(x, self.table.weight), self.odd(x @ self.columns)

    return Layers(), (torch.tensor([63, 0, 7]),)


def vulkan_weights(bits):
    def quantizer():
        from executorch.backends.vulkan.quantizer import vulkan_quantizer as vulkan

        return vulkan.VulkanQuantizer().set_global(vulkan.get_symmetric_quantization_config(False, bits))

    return quantizer


def static_layers():
    """The second run goes beyond the ranges that the first calibrates."""
    import torch
    from torch import nn

    class Residual(nn.Module):
        def forward(self, x):
            return x[:1] + x[1:]

    cases = [
        (nn.Sequential(nn.Conv2d(3, 10, 3, 2, 1), nn.ReLU()), (1, 3, 9, 11)),
        (nn.Conv2d(8, 8, (3, 2), padding=(2, 1), dilation=(2, 1), groups=8), (1, 8, 7, 6)),
        (nn.Conv2d(6, 5, 1, bias=False), (1, 6, 5, 7)),
        (nn.Conv2d(8, 8, 3, groups=2), (1, 8, 6, 7)),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1), (1, 4, 4, 5)),
        (nn.Sequential(nn.Linear(64, 50), nn.ReLU()), (6, 64)),
        (nn.Linear(20, 200, bias=False), (1, 20)),
        (Residual(), (2, 4, 8, 8)),
    ]
    inputs = tuple(torch.randn(shape) for _, shape in cases)
    larger = tuple(2 * torch.randn_like(x) for x in inputs)
    return Method(side_by_side([layer for layer, _ in cases]), inputs, more_inputs=[larger])


def operators():
    """Calls the operators that quantizers emit, with arguments that they seldom choose."""
    import executorch.exir.passes._quant_patterns_and_replacements  # defines operators
    import executorch.kernels.quantized  # noqa: F401
    import torch
    from programs import module

    q = torch.ops.quantized_decomposed
    for product, axis in [(q.mixed_linear, 0), (q.mixed_mm, 1)]:  # tracing needs their shapes
        torch.library.register_fake(
            product.default, lambda x, w, *_, axis=axis: x.new_empty(len(x), w.shape[axis])
        )
    int8, uint8 = (-128, 127, torch.int8), (0, 255, torch.uint8)
    scales, zeros = torch.rand(6, dtype=torch.float64) / 20 + 0.01, torch.randint(-9, 9, (6,))
    weight, row_scales = (
        torch.randint(-128, 128, (7, 10), dtype=torch.int8),
        (torch.rand(7) / 100).half().float(),
    )
    table, group_scales = torch.randint(0, 256, (7, 16), dtype=torch.uint8), torch.rand(7, 2).half().float()
    group_zeros, column_scales = torch.randint(-2, 2, (7, 2)).float(), torch.rand(10) / 100
    columns = weight.T.contiguous()

    def compute(x, ids):
        codes = q.quantize_per_tensor(x, 0.02, 100, *uint8)
        chosen = q.choose_qparams.tensor(x, -128, 127, 1e-5, torch.int8)
        dynamic = q.quantize_per_tensor.tensor(x, *chosen, *int8)
        channels = q.quantize_per_channel(x, scales, zeros, 1, *int8)
        each = q.choose_qparams_per_token_asymmetric(x, torch.int8)
        tokens = q.quantize_per_token(x, *each, *int8)
        return [
            codes,
            q.dequantize_per_tensor(codes, 0.02, 100, *uint8),
            q.dequantize_per_tensor(codes, 0.5, 100, *uint8),
            q.dequantize_per_tensor(codes, 0.02, 3, *uint8),
            q.quantize_per_tensor(x, 1e-3, -7, -2000, 1000, torch.int16),
            *chosen,
            dynamic,
            q.dequantize_per_tensor.tensor(dynamic, *chosen, *int8),
            channels,
            q.dequantize_per_channel(channels, scales, zeros, 1, *int8),
            tokens,
            q.dequantize_per_token(tokens, *each, *int8, torch.float32),
            q.mixed_linear(x[0], weight, row_scales, None),
            q.mixed_mm(x[0], columns, column_scales, None),
            q.embedding_byte(table, group_scales, group_zeros, 0, 255, ids),
            q.embedding_byte(weight, row_scales, None, -128, 127, ids),
            q.embedding_4bit(table, group_scales, group_zeros, -8, 7, ids),
            q.embedding_2bit(table, group_scales, None, -2, 1, ids),
        ]

    return module(compute), (torch.randn(2, 6, 10), torch.tensor([6, 0, 2, 2]))


def affine_grids():
    import torch
    import torchao.quantization  # noqa: F401  (defines the operators)
    from programs import module

    ao = torch.ops.torchao
    cases = [
        ("ASYMMETRIC", [1, 1, 12], torch.int8, None, None),
        ("ASYMMETRIC", [2, 3, 4], torch.uint8, 0, 15),
        ("SYMMETRIC", [4, 6, 12], torch.int8, -8, 7),
        ("SYMMETRIC_NO_CLIPPING_ERR", [4, 1, 6], torch.int8, -8, 7),
    ]

    def compute(x):
        rest = [None, torch.float32, torch.int32]
        return [ao.choose_qparams_affine(x, *case, *rest) for case in cases]

    return module(compute), (torch.randn(4, 6, 12),)


def cut_network(build):
    """A static int8 network, cut wherever it quantizes. Each piece gets its input from the whole."""
    import torch
    from programs import quantized

    model, inputs = build()
    whole = quantized(model.eval(), Method(model, inputs), "int8")
    q = torch.ops.quantized_decomposed
    interpreter = torch.fx.Interpreter(whole, garbage_collect_values=False)
    interpreter.run(*inputs)
    graph, copies, results, feeds = torch.fx.Graph(), {}, [], []
    for node in whole.graph.nodes:
        if node.op in ["output", "call_module"]:
            continue
        copies[node] = graph.node_copy(node, copies.get)
        if node.target == q.quantize_per_tensor.default:
            grid = node.args[1:]
            results.append(graph.call_function(q.dequantize_per_tensor.default, (copies[node], *grid)))
            feeds.append(q.dequantize_per_tensor(interpreter.env[node], *grid))
            copies[node] = graph.call_function(node.target, (graph.placeholder(f"x{len(feeds)}"), *grid))
    graph.output(tuple(results))
    return torch.fx.GraphModule(whole, graph), (*inputs, *feeds)
