"""Marks the parts of a program that become Lapilli's blobs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data
from executorch.exir.graph_module import get_control_flow_submodules
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from .backend import LapilliBackend
from .runtime import encode
from .support import BETTER_WHOLE, can_import, can_keep_whole, is_item, name_of, operator_name, tensors_of

TAG = "delegation_tag"


class LapilliPartitioner(Partitioner):  # type: ignore[misc]
    """Takes every operator that Lapilli can import, in as few blobs as the others allow.

    device, strict, limits, kv_cache, weights
        The defaults at run time. Nothing in a blob depends on them.
    skip
        Operators to leave to ExecuTorch, such as "aten::sort" or `torch.ops.aten.sort.default`.
    own_state
        Whether mutable buffers, such as a KV cache, live on Lapilli's device. Otherwise they are copied in
        each call, and methods can share them.
    """

    def __init__(
        self,
        *,
        device: str | None = None,
        strict: bool | None = None,
        limits: str | None = None,
        kv_cache: str | None = None,
        weights: str | None = None,
        skip: Iterable[Any] = (),
        own_state: bool = True,
    ) -> None:
        super().__init__()
        options = {
            "device": device,
            "strict": strict,
            "limits": limits,
            "kv_cache": kv_cache,
            "weights": weights,
        }
        specs = [CompileSpec(key, encode(value)) for key, value in options.items() if value is not None]
        for spec in specs:
            if b"/" in spec.value or b"." in spec.value or spec.value.startswith((b"npu:", b"plugin")):
                raise ValueError(f"a program may name no file, so give {spec.key} at run time")
        self.delegation = DelegationSpec(LapilliBackend.__name__, specs)
        self.skipped = {each if isinstance(each, str) else operator_name(each) for each in skip}
        self.own_state = own_state

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], Callable[[Node], bool] | None]:
        """A filter for single nodes would have the exporter trace the program once more."""
        uses = defaultdict(list)
        for module in graphs_of(ep.graph_module):
            for node in module.graph.nodes:
                uses[node.target].append(node)
        wanted = [op for op in BETTER_WHOLE if op in uses and operator_name(op) not in self.skipped]
        return [op for op in wanted if all(map(can_keep_whole, uses[op]))], None

    def takes(self, node: Node) -> bool:
        if is_item(node):
            return self.takes(node.all_input_nodes[0])
        return name_of(node) not in self.skipped and can_import(node)

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        tags: dict[str, DelegationSpec] = {}
        for module in graphs_of(exported_program.graph_module):
            for part in parts_of(module, self.takes):
                tag = f"lapilli_{len(tags)}"
                tags[tag] = self.delegation
                for node in part:
                    node.meta[TAG] = tag
        tag_constant_data(exported_program)
        for result in exported_program.graph.output_node().all_input_nodes:
            if result.op == "placeholder":  # a constant that is also an output must stay outside
                result.meta.pop(TAG, None)
        if self.own_state:
            tag_state(exported_program)
        return PartitionResult(exported_program, tags)


def graphs_of(module: GraphModule) -> Iterator[GraphModule]:
    """The graph, and its branches and loop bodies."""
    yield module
    for _, inner, _ in get_control_flow_submodules(module):
        yield from graphs_of(inner)


def parts_of(module: GraphModule, takes: Callable[[Node], bool]) -> list[list[Node]]:
    """Groups the nodes by how often a path from them to the outputs comes back to us.

    So each runs as late as it can, and what is made of weights stays in the blob that uses it.
    """
    nodes = list(module.graph.nodes)
    ours = {node for node in nodes if takes(node)}
    returns = {nodes[-1]: 0}
    for node in reversed(nodes[:-1]):
        counts = [
            returns[user] + (user in ours and node not in ours) for user in node.users if user in returns
        ]
        if counts:
            returns[node] = max(counts)
    parts: dict[Node, int] = {}
    for node in nodes:
        sources = node.all_input_nodes
        if node in ours and node in returns and not is_item(node):
            parts[node] = returns[node]
        elif node in ours and sources and all(source in parts for source in sources):
            parts[node] = min(
                parts[source] for source in sources
            )  # results and assertions stay by their source
    grouped = defaultdict(list)
    for node, part in parts.items():
        grouped[part].append(node)
    # Arithmetic on sizes alone is not worth a call.
    return [part for part in grouped.values() if any(True for node in part for _ in tensors_of(node))]


def tag_state(program: ExportedProgram) -> None:
    """A blob owns a mutable buffer if nothing outside it sees the old contents or the new."""
    signature = program.graph_signature
    nodes = {node.name: node for node in program.graph.nodes}
    buffers = {target: nodes[name] for name, target in signature.inputs_to_buffers.items()}
    outputs = [spec.arg.name for spec in signature.output_specs]
    for name, target in signature.buffers_to_mutate.items():
        buffer, result = buffers[target], nodes[name]
        tags = {node.meta.get(TAG) for node in [result, *result.users, *buffer.users] if node.op != "output"}
        is_seen = outputs.count(name) > 1 or buffer.name in outputs
        if len(tags) == 1 and None not in tags and buffer.users and not is_seen:
            buffer.meta[TAG] = tags.pop()
