"""Programs that use the parts of the .pte format, and what edits them."""

import copy

from programs import Method, cached, export, hasten_exporter, lower, module, save_run, trace

METADATA = {"get_size": 7, "get_ids": [2, 2**40], "is_fast": True, "get_rate": 0.25, "get_name": "tiny"}


def dim(name, low, high):
    import torch

    return torch.export.Dim(name, min=low, max=high)


def control():
    import torch
    from torch._higher_order_ops.map import map as map_rows
    from torch._higher_order_ops.scan import scan

    def by_data(x, y):
        def positive(x, y):
            return torch.cond(y.sum() > 0, lambda a: a * 2, lambda a: a - 3, (x + y,))

        return torch.cond(x.sum() > 0, positive, lambda x, y: x.cos() * y, (x, y)).view(-1) + 1

    def by_shape(x):
        return torch.cond(x.shape[0] > 3, lambda x: x.sin(), lambda x: x + 1, (x,))

    def rows(xs, y):
        return map_rows(
            lambda x, y: torch.cond(x.sum() > 0, lambda a, b: a + b, lambda a, b: a * b, (x, y)), xs, y
        )

    def running(first, xs):
        return scan(lambda carry, x: (carry * 0.5 + x, (carry - x).tanh()), first, xs)

    x, y = torch.rand(2, 3), torch.rand(2, 3)
    count = {"inputs": ({0: dim("n", 2, 6)},)}
    return {
        "by_data": Method(module(by_data), (x, y), more_inputs=[(x, -y), (-x, y)]),
        "by_shape": Method(module(by_shape), (torch.rand(4, 2),), count, [(torch.rand(2, 2),)]),
        "rows": Method(
            module(rows),
            (torch.randn(5, 3), y[0].clone()),
            {"inputs": ({0: dim("n", 2, 6)}, None)},
            [(torch.randn(3, 3), y[1].clone())],
        ),
        "running": Method(module(running), (torch.randn(3), torch.randn(4, 3))),
    }


def numbers():
    import math

    import torch

    def sizes(x):
        n = x.shape[0]
        third, rest = (n - 20) // 3, n % 4
        scaled = x * torch.sym_min(n, 5) * (n / 4) + torch.sym_max(n, 6)
        return (
            scaled,
            x.view(n, -1, 1).sum(1) * third + rest,
            x * math.ceil(n / 3) - math.trunc(n * 0.7),
            n * 2,
        )

    def window(x, position):
        first = position.item()
        torch._check(first >= 0)
        torch._check(first <= 5)
        return x.narrow(0, first, 3) + first, x.narrow(0, first + 2, 2) * (first * 3 - first // 2)

    def counted(x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= 8)
        return x[:n] * 2

    return {
        "sizes": Method(
            module(sizes),
            (torch.randn(7, 3),),
            {"inputs": ({0: dim("n", 2, 40)},)},
            [(torch.randn(n, 3),) for n in [2, 40]],
        ),
        "window": Method(
            module(window),
            (torch.randn(9, 2), torch.tensor([2])),
            None,
            [(torch.randn(9, 2), torch.tensor([5]))],
        ),
        "counted": Method(
            module(counted), (torch.randn(8), torch.tensor(3)), None, [(torch.randn(8), torch.tensor(7))]
        ),
        "fixed": Method(module(lambda x, n, scale: x * n + scale), (torch.randn(3), 4, 0.5)),
        "forward": Method(module(lambda x: (x, x.t(), x + 1, x[:0])), (torch.arange(6).view(2, 3),)),
    }


def layouts():
    import torch

    class Layouts(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
            self.shift = torch.nn.Parameter(torch.randn(2, 4, 4, 5).to(memory_format=torch.channels_last))

        def forward(self, x):
            y = self.convolution(x) + self.shift
            plain = y.contiguous()
            return y, plain.view(2, -1), plain.to(torch.float64, memory_format=torch.channels_last)

    return Layouts(), (torch.randn(2, 3, 5, 6).to(memory_format=torch.channels_last),)


def constant_work():
    import torch

    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.gain = (
                torch.nn.Parameter(torch.randn(6, 4)),
                torch.nn.Parameter(torch.rand(6, 1)),
            )

        def forward(self, x):
            weight = self.weight * self.gain / self.weight.norm(dim=1, keepdim=True)
            angles = torch.arange(x.shape[0]).float().unsqueeze(1) * self.gain.t()
            return x @ weight.t() * angles.cos(), self.gain.exp()

    return Method(Scaled(), (torch.randn(5, 4),), ({0: dim("n", 2, 64)},), [(torch.randn(33, 4),)])


def external():
    return export("pte-external", constant_work, backend={"external_constants": True})


def memory(initialised):
    """Three methods on one set of buffers, and calls of them."""
    import torch

    class Memory(torch.nn.Module):
        def __init__(self, step):
            super().__init__()
            self.step = step
            self.register_buffer("total", torch.randn(2, 3) * initialised)
            self.register_buffer("before", torch.zeros(3, 2))
            self.register_buffer("rows", torch.randn(4, 3) * initialised)
            self.register_buffer("count", torch.tensor([2]) * initialised)

        def forward(self, *inputs):
            return self.step(self, *inputs)

    def add(self, x):
        old, older = self.total[1].clone(), self.before.t().clone()
        self.before.copy_(self.total.t() * 2)
        self.total.add_(x)
        self.count += 1
        return old, older, self.total.view(6) * self.count

    def put(self, index, x):
        old = self.rows[1:3].clone()
        self.rows.index_put_((index,), x, accumulate=True)
        new = torch.cond(self.rows.sum() > 0, lambda a: a + 1, lambda a: a - 1, (self.rows.clone(),))
        return old, new, self.total * 2

    def reset(self, x):
        self.total.copy_(x)
        return x + 1

    calls = [("add", (torch.randn(2, 3),)) for _ in range(3)]
    calls += [("put", (torch.tensor([2]), torch.full((1, 3), each))) for each in [50.0, -99.0]]
    calls += [("reset", (torch.randn(3),)), calls[0], calls[3]]
    return Memory(None), {"add": add, "put": put, "reset": reset}, calls


def write_calls(folder, initialised, shared, in_place):
    """Folders 0.add, 1.add and so on: calls of which each sees the state that those before it left."""
    import torch
    from executorch.exir.passes import MemoryPlanningPass
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    hasten_exporter()
    torch.manual_seed(0)
    model, steps, calls = memory(initialised)
    graphs, models = {}, {}
    for name, step in steps.items():
        own = copy.deepcopy(model)
        own.step = step
        graphs[name] = trace(own, Method(own, dict(calls)[name]))
        models[name] = model if shared else copy.deepcopy(own)
    backend = {
        "passes": [InitializedMutableBufferPass(["total", "rows", "count"])] if initialised else [],
        "memory_planning_pass": MemoryPlanningPass(share_mutable_buffers=shared),
        "emit_mutable_buffer_names": shared,
        "run_reinplace_pass": in_place,
    }
    (folder / "model.pte").write_bytes(lower(graphs, "portable", backend=backend).buffer)
    for number, (name, inputs) in enumerate(calls):
        models[name].step = steps[name]
        save_run(folder / f"{number}.{name}", inputs, models[name](*inputs))


def stateful(initialised, shared, in_place):
    return cached("pte-state", write_calls, initialised, shared, in_place)


def write_edited(folder, source, edit):
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    file = deserialize_pte_binary((source / "model.pte").read_bytes())
    edit(file.program)
    (folder / "model.pte").write_bytes(bytes(serialize_pte_binary(file, extract_delegate_segments=True)))


def edited(source, edit):
    """The path of a program after `edit` has changed its schema objects."""
    return cached("pte-edited", write_edited, source, edit) / "model.pte"


def rename_operators(program):
    """As a file with custom operators has them."""
    for number, plan in enumerate(program.execution_plan[:3]):
        plan.operators[0].name = f"studio::effect_{number}"


def add_foreign_delegate(program):
    from executorch.exir import schema

    reference = schema.BackendDelegateDataReference(
        schema.DataLocation.INLINE, len(program.backend_delegate_data)
    )
    program.backend_delegate_data.append(schema.BackendDelegateInlineData(b"compiled"))
    program.execution_plan[0].delegates.append(schema.BackendDelegate("QnnBackend", reference, []))


def jump_to_start(program, place):
    from executorch.exir import schema

    plan = program.execution_plan[0]
    plan.values.append(schema.EValue(schema.Bool(False)))
    plan.chains[0].instructions.insert(
        place, schema.Instruction(schema.JumpFalseCall(len(plan.values) - 1, 0))
    )


def make_empty_loop(program):
    jump_to_start(program, 0)


def make_growing_loop(program):
    jump_to_start(program, 1)


def make_complex(program):
    from executorch.exir import schema

    plan = program.execution_plan[0]
    plan.values[plan.inputs[0]].val.scalar_type = schema.ScalarType.COMPLEX64


def write_inline(folder, source):
    """As exporters did before segments: the constants are inside the FlatBuffer."""
    from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
    from executorch.exir._serialize._program import deserialize_pte_binary

    program = deserialize_pte_binary((source / "model.pte").read_bytes()).program
    assert len(program.constant_buffer) > 1 and not program.constant_segment.offsets
    (folder / "model.pte").write_bytes(_program_to_flatbuffer(program).data)


def inline(source):
    return cached("pte-inline", write_inline, source) / "model.pte"


def small_network():
    import torch
    from torch import nn

    layers = [nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 3), nn.Softmax(1)]
    return nn.Sequential(*layers), (torch.randn(1, 2, 6, 6),)


EXPORTS = {
    "control": lambda: export("pte-control", control),
    "numbers": lambda: export("pte-numbers", numbers, constants=METADATA),
    "layouts": lambda: export("pte-layouts", layouts),
    "constant_work": lambda: export("pte-constants", constant_work),
    "external": external,
    "vulkan": lambda: export("pte-network", small_network, kind="vulkan"),
    "xnnpack": lambda: export("pte-network", small_network, kind="xnnpack"),
}
