"""Writes a blob: a portable program of one method, whose weights are named data of the program around it."""

import hashlib
import warnings
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, EdgeProgramManager, ExecutorchBackendConfig, schema
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.pass_base import PassResult
from executorch.exir.passes import MemoryPlanningPass, ToOutVarPass
from executorch.exir.tensor import TensorSpec
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

ALIGNMENT = 64
SMALLEST_SHARED = 256  # bytes; a key and its segment would take as many
NUMBERS = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}


class LapilliBackend(BackendDetails):  # type: ignore[misc]
    @staticmethod
    def preprocess(edge_program: ExportedProgram, compile_specs: list[CompileSpec]) -> PreprocessResult:
        config = ExecutorchBackendConfig(
            # Lapilli also takes the functional form, which is all that attention has.
            to_out_var_pass=ToOutVarPass(ignore_to_out_var_failure=True),
            memory_planning_pass=_Placement(edge_program),
            remove_view_copy=False,
        )
        edge = EdgeProgramManager(edge_program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mutation on a buffer")  # ours do start as they were exported
            emitted = edge.to_executorch(config)._emitter_output
        store = _move_weights(emitted.program)
        blob = serialize_pte_binary(PTEFile(emitted.program, emitted.mutable_data))
        return PreprocessResult(bytes(blob), data_store_output=store.get_named_data_store_output())


class _Placement(MemoryPlanningPass):  # type: ignore[misc]
    """Gives each tensor a place of its own. Lapilli plans memory once it knows the device and the shapes."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        signature = program.graph_signature
        contents = {**program.state_dict, **program.constants}
        mutable = set(signature.buffers_to_mutate.values())
        self.filled = {
            name
            for name, target in signature.inputs_to_buffers.items()
            if target in mutable and contents[target].any()
        }

    def run(self, graph_module: GraphModule, graph_signature: Any = None) -> PassResult:
        self._set_alloc_node_spec(graph_module)
        end = 0
        for node in graph_module.graph.nodes:
            if node.op == "placeholder":
                node.meta["et_init_buffer"] = node.target in self.filled
                if type(node.meta.get("val")) in NUMBERS:  # or the input would be None
                    node.meta["spec"] = NUMBERS[type(node.meta["val"])]
            elif isinstance(node.meta.get("spec"), tuple):  # only a list is written as several results
                node.meta["spec"] = list(node.meta["spec"])
            for spec in tree_leaves(node.meta.get("spec")):
                if isinstance(spec, TensorSpec) and not spec.const and spec.mem_id is None:
                    spec.mem_id, spec.mem_offset = 1, end
                    end += max(spec.allocated_memory, ALIGNMENT)
        graph_module.meta["non_const_buffer_sizes"] = [0, end]
        return PassResult(graph_module, True)


def _move_weights(program: schema.Program) -> NamedDataStore:
    """Names them by their hash, so that all blobs and methods have one copy."""
    store = NamedDataStore()
    keys = {}
    for index, buffer in enumerate(program.constant_buffer):
        if len(buffer.storage) >= SMALLEST_SHARED:
            keys[index] = hashlib.sha256(buffer.storage).hexdigest()
            store.add_named_data(keys[index], buffer.storage, ALIGNMENT)
            buffer.storage = b""
    for value in program.execution_plan[0].values:
        tensor = value.val
        if (
            isinstance(tensor, schema.Tensor)
            and not tensor.allocation_info
            and tensor.data_buffer_idx in keys
        ):
            tensor.extra_tensor_info = schema.ExtraTensorInfo(
                fully_qualified_name=keys[tensor.data_buffer_idx], location=schema.TensorDataLocation.EXTERNAL
            )
            tensor.data_buffer_idx = 0
    return store
