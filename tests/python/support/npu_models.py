"""Statically quantized models for the NPU's tests, and the quantizers that make them."""

import networks
from networks import calibrated, noise, picture
from programs import Method, export
from quantized_programs import side_by_side


def quantizer(per_channel=True, unsigned=False):
    """XNNPACK's, which leaves some operators as floats, with those quantized too."""
    import dataclasses

    import torch
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e import quantizer as pt2e

    aten = torch.ops.aten
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=per_channel)
    affine = {"dtype": torch.uint8, "quant_min": 0, "quant_max": 255, "qscheme": torch.per_tensor_affine}
    own = [
        aten.sigmoid.default,
        aten.tanh.default,
        aten.hardswish.default,
        aten.sub.Tensor,
        aten.avg_pool2d.default,
    ]
    shared = [
        aten.pad.default,
        aten.max_pool2d.default,
        aten.upsample_bilinear2d.vec,
        aten.upsample_nearest2d.vec,
    ]

    def as_uint8(spec):
        return dataclasses.replace(spec, **affine) if isinstance(spec, pt2e.QuantizationSpec) else spec

    class Quantizer(xnnpack.XNNPACKQuantizer):
        def annotate(self, model):
            model = super().annotate(model)
            for node in model.graph.nodes:
                if node.target not in own + shared or "quantization_annotation" in node.meta:
                    continue
                spec = config.input_activation
                inputs = dict.fromkeys(node.all_input_nodes, spec)
                output = spec if node.target in own else pt2e.SharedQuantizationSpec((node.args[0], node))
                node.meta["quantization_annotation"] = pt2e.QuantizationAnnotation(
                    inputs, output, _annotated=True
                )
            for node in model.graph.nodes if unsigned else []:  # its own configuration refuses such weights
                if notes := node.meta.get("quantization_annotation"):
                    notes.input_qspec_map = {x: as_uint8(spec) for x, spec in notes.input_qspec_map.items()}
                    notes.output_qspec = as_uint8(notes.output_qspec)
            return model

    return Quantizer().set_global(config)


def per_channel():
    return quantizer()


def per_tensor():
    return quantizer(per_channel=False)


def unsigned():
    return quantizer(per_channel=False, unsigned=True)


def operators():
    """Each comes after a convolution, without which no partition is worth making."""
    import torch
    from torch import nn
    from torch.nn import functional as f

    class Two(nn.Module):
        def __init__(self, join):
            super().__init__()
            self.a, self.b, self.join = nn.Conv2d(4, 6, 1), nn.Conv2d(4, 6, 3, padding=1), join

        def forward(self, x):
            return self.join(self.a(x), self.b(x))

    def after(*layers):
        return nn.Sequential(nn.Conv2d(4, 6, 1), *layers)

    layers = [
        nn.Sequential(nn.Conv2d(4, 10, 3, 2, 1), nn.ReLU6()),
        after(nn.Conv2d(6, 5, (3, 2), (2, 1), (1, 2), bias=False)),
        after(nn.Conv2d(6, 12, 3, padding=2, dilation=2, groups=6), nn.ReLU()),
        after(nn.Conv2d(6, 4, 3, groups=2)),
        after(nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        after(nn.AvgPool2d(3, 2, 1)),
        after(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 7), nn.ReLU(), nn.Linear(7, 9, bias=False)),
        after(nn.ZeroPad2d((1, 2, 0, 3))),
        after(nn.Upsample(scale_factor=2, mode="bilinear")),
        after(nn.Upsample((13, 15), mode="bilinear", align_corners=True)),
        after(nn.Upsample(scale_factor=2)),
        after(nn.Sigmoid()),
        after(nn.Tanh()),
        after(nn.Hardswish()),
        after(nn.Flatten(), nn.Linear(480, 8)),
        Two(lambda a, b: f.relu(a + b)),
        Two(lambda a, b: a - b),
        Two(lambda a, b: a * f.adaptive_avg_pool2d(b, 1)),
        Two(lambda a, b: torch.cat([a, b, a], 1)),
        Two(lambda a, b: torch.cat([each.permute(0, 2, 3, 1).reshape(2, -1, 3) for each in (a, b)], 1)),
    ]
    inputs = tuple(torch.randn(2, 4, 8, 10) for _ in layers)
    return Method(side_by_side(layers), inputs, more_inputs=[tuple(2 * torch.randn_like(x) for x in inputs)])


def lookalikes():
    """Two layers that are TensorFlow Lite's bilinear resize, and three whose nodes only resemble one."""
    import torch
    from torch import nn
    from torch.nn import functional as f

    class After(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.before, self.function, self.after = nn.Conv2d(4, 6, 1), function, nn.Conv2d(6, 4, 1)

        def forward(self, x):
            return self.after(self.function(self.before(x)))

    functions = [
        lambda x: f.adaptive_avg_pool2d(x, (5, 7)),
        lambda x: f.interpolate(x, scale_factor=1.5, mode="bilinear"),
        lambda x: f.adaptive_avg_pool2d(x, (7, 10)),
        lambda x: f.interpolate(x, scale_factor=1.25, mode="bilinear"),
        lambda x: f.pad(x, (1, 1, 1, 1), value=0.5),
    ]
    return side_by_side(map(After, functions)), tuple(torch.randn(1, 4, 10, 14) for _ in functions)


def branches():
    """Two chains, exported one after the other, whose convolutions lie between operators that no NPU has."""
    import torch
    from torch import nn

    class Sine(nn.Module):
        def forward(self, x):
            return torch.sin(x)

    def chain():
        return nn.Sequential(nn.Conv2d(3, 8, 3), Sine(), nn.Conv2d(8, 8, 3), Sine(), nn.Sigmoid(), Sine())

    return side_by_side([chain(), chain()]), (noise(12), noise(12))


def three_kinds():
    """Convolutions for an NPU, a sine for a GPU, and a sort of a line that is too long for that."""
    import torch
    from torch import nn

    class Network(nn.Sequential):
        def forward(self, x):
            return self[1](torch.sin(self[0](x))).flatten().topk(100).values

    return Network(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3)), (noise(52),)


def detector():
    """SSDLite's backbone and heads, up to the boxes and scores that go to non-maximum suppression."""
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            ssd = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=21)
            self.backbone, self.head = ssd.backbone, ssd.head

        def forward(self, images):
            return tuple(self.head(list(self.backbone(images).values())).values())

    return calibrated(Detector(), torch.nn.functional.interpolate(picture(), size=320))


def recipe():
    """The quantizer of docs/npu.md."""
    import torch
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantizer import QuantizationAnnotation

    aten, key = torch.ops.aten, "quantization_annotation"

    class Quantizer(xnnpack.XNNPACKQuantizer):
        def annotate(self, model):
            for node in super().annotate(model).graph.nodes:
                is_relu6 = node.target in (aten.hardtanh.default, aten.hardtanh_.default)
                if is_relu6 and node.args[0].target == aten.conv2d.default:
                    before = node.args[0].meta[key]
                    node.meta[key] = QuantizationAnnotation({}, before.output_qspec, _annotated=True)
                    before.output_qspec = None
            return model

    return Quantizer().set_global(xnnpack.get_symmetric_quantization_config(is_per_channel=False))


def nearest():
    import torch

    return torch.nn.Upsample((7, 12)), (torch.randn(1, 3, 4, 5),)


def per_tensor_mobilenet(name="mobilenet"):
    return export(f"npu-{name}", networks.NETWORKS[name], kind="xnnpack", quantize=recipe)


def operators_program(quantize=per_channel, kind="portable"):
    return export("npu-operators", operators, kind=kind, quantize=quantize)
