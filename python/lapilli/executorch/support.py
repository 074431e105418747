"""Which nodes Lapilli can import. The library knows the operators, dtypes and ranks."""

import ctypes
import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from executorch.exir.passes.executorch_prim_ops_registry import _PYTHON_SYM_OPS_TO_EXECUTORCH_SYM_OPS
from executorch.exir.tensor import scalar_type_enum
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .. import _library

aten = torch.ops.aten

# The exporter drops these on its way to a file.
ASSERTIONS = {"aten::_assert_scalar", "aten::sym_constrain_range", "aten::sym_constrain_range_for_size"}
# These wrap an operator that mutates its arguments, such as one that writes a KV cache.
WRAPPERS = {torch.ops.higher_order.auto_functionalized, torch.ops.higher_order.auto_functionalized_v2}

# Operators that run faster whole than in the pieces that ExecuTorch would make of them.
BETTER_WHOLE = [
    aten.hardsigmoid.default,
    aten.hardswish.default,
    aten.linear.default,
    aten.pixel_shuffle.default,
    aten.pixel_unshuffle.default,
    aten.rms_norm.default,
    aten.scaled_dot_product_attention.default,
    aten.silu.default,
    aten.upsample_bilinear2d.vec,
    aten.upsample_nearest2d.vec,
]


class _Array(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
    )


@functools.cache
def _library_takes(name: str | None, tensors: tuple[tuple[torch.dtype, int], ...]) -> bool:
    try:
        arrays = (_Array * len(tensors))(*[_Array(scalar_type_enum(dtype), rank) for dtype, rank in tensors])
    except (KeyError, RuntimeError):  # no file can hold that dtype
        return False
    ask = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
    return bool(ask(("lap_can_import", _library.load()))(name and name.encode(), arrays, len(tensors)))


def operator_name(target: Any) -> str:
    """As a file has it, without the overload: "aten::add". Empty for what is no operator."""
    schema = getattr(_PYTHON_SYM_OPS_TO_EXECUTORCH_SYM_OPS.get(target, target), "_schema", None)
    return schema.name if schema else ""


def name_of(node: Node) -> str:
    if node.op != "call_function":
        return ""
    return operator_name(node.args[0] if node.target in WRAPPERS else node.target)


def tensors_of(node: Node) -> Iterator[torch.Tensor]:
    return (value for value in tree_leaves(node.meta.get("val")) if isinstance(value, torch.Tensor))


def is_item(node: Node) -> bool:
    """Whether it picks one of an operator's results."""
    return node.target is operator.getitem


def can_import(node: Node) -> bool:
    name = name_of(node)
    tensors = [tensor for each in [node, *node.all_input_nodes] for tensor in tensors_of(each)]
    kinds = tuple((tensor.dtype, tensor.dim()) for tensor in tensors)
    return name in ASSERTIONS or (bool(name) and _library_takes(name, kinds))


def can_keep_whole(node: Node) -> bool:
    """The pieces of an operator cover the rare forms that its own lowering does not."""
    ranks = [tensor.dim() for each in node.all_input_nodes for tensor in tensors_of(each)]
    if node.target == aten.linear.default and ranks[1:2] != [2]:
        return False
    if node.target == aten.scaled_dot_product_attention.default:
        dropout = node.args[4] if len(node.args) > 4 else node.kwargs.get("dropout_p")
        return not dropout and len(set(ranks[:3])) == 1 and can_import(node)
    return can_import(node)
