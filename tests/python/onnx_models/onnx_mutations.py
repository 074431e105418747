"""Damages a model but not its encoding. Unlike most changes of bytes, these reach the lowerings."""

import copy

import numpy as np
import onnx

EDGES = [0, 1, -1, 2, 3, -2, 5, 7, -7, 64, 2**24, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
REALS = [0, -1, 1e-30, 1e30, np.inf, np.nan]


def change_list(rng, items, choices):
    kind = rng.randrange(3) if items else 0
    if kind == 0:
        items.append(rng.choice(choices))
    elif kind == 1:
        del items[rng.randrange(len(items))]
    else:
        items[rng.randrange(len(items))] = rng.choice(choices)


def change_attribute(rng, node):
    if not node.attribute:
        return
    attribute = rng.choice(node.attribute)
    attribute.i, attribute.f = rng.choice(EDGES), rng.choice(REALS)
    change_list(rng, attribute.ints, EDGES)
    if attribute.type == attribute.GRAPH:
        change_graph(rng, attribute.g)
    elif rng.random() < 0.2:
        node.attribute.remove(attribute)


def change_tensor(rng, tensor):
    array = onnx.numpy_helper.to_array(tensor).copy()
    kind = rng.randrange(3) if array.size else 0
    if kind == 0:
        shape = list(array.shape)
        change_list(rng, shape, [0, 1, 2, 3])
        array = np.resize(array, shape)
    elif kind == 1:
        array = array.astype(rng.choice(["f2", "f4", "f8", "i1", "u1", "u2", "i4", "i8", "?"]))
    else:
        array.flat[rng.randrange(array.size)] = np.array(
            rng.choice(REALS if array.dtype.kind == "f" else EDGES)
        ).astype(array.dtype)
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def change_port(rng, port):
    tensor = port.type.tensor_type
    sizes = [axis.dim_value for axis in tensor.shape.dim]
    if rng.random() < 0.3:
        tensor.elem_type = rng.randrange(1, 27)
        return
    change_list(rng, sizes, [0, 1, 2, 3])
    port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, tensor.elem_type, sizes))


def change_graph(rng, graph):
    names = ["", *(each.name for each in [*graph.input, *graph.initializer])]
    node, kind = rng.choice(graph.node or [onnx.NodeProto()]), rng.randrange(8)
    if kind < 2 and graph.initializer:
        change_tensor(rng, rng.choice(graph.initializer))
    elif kind < 4 and graph.input:
        change_port(rng, rng.choice(graph.input))
    elif kind < 5:
        change_list(rng, rng.choice([node.input, node.input, node.output]), names)
    else:
        change_attribute(rng, node)


def mutated(rng, model):
    model = copy.deepcopy(model)
    with np.errstate(all="ignore"):
        for _ in range(rng.randint(1, 3)):
            change_graph(rng, model.graph)
    return model
