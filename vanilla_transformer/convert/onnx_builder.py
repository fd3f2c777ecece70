"""Builds an ONNX graph one operator at a time."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

_OPSET, _IR_VERSION = 17, 8  # the oldest with LayerNormalization, for the sake of old runtimes

Value = str  # the name of a tensor in the graph
Operand = Value | Tensor | np.ndarray | np.generic | float | list[int]


class Builder:
    def __init__(self) -> None:
        self.numbers = itertools.count()
        self.nodes: list[NodeProto] = []
        self.constants: dict[tuple[str, tuple[int, ...], bytes], TensorProto] = {}
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []

    def name(self, kind: str) -> str:
        return f"{kind}_{next(self.numbers)}"

    def input(self, name: str, kind: int, *shape: int | str) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: Value, *shape: int | str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def constant(self, operand: Operand) -> Value:
        """Equal ones are stored once."""
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand.detach() if isinstance(operand, Tensor) else operand)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.name("constant"))
        return self.constants[key].name

    def op(self, kind: str, *operands: Operand, **attributes: float | Sequence[int]) -> Value:
        name = self.name(kind)
        self.nodes.append(helper.make_node(kind, list(map(self.constant, operands)), [name], name, **attributes))
        return name

    def length(self, x: Value, axis: int) -> Value:
        return self.op("Shape", x, start=axis, end=axis + 1)

    def branch(self, build: Callable[[], list[Value]]) -> GraphProto:
        outer, self.nodes = self.nodes, []
        results = [
            helper.make_tensor_value_info(self.op("Identity", value), TensorProto.FLOAT, None) for value in build()
        ]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, self.name("branch"), [], results)

    def finished(self, name: str) -> ModelProto:
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, list(self.constants.values()))
        versions = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(
            graph, opset_imports=versions, ir_version=_IR_VERSION, producer_name="vanilla-transformer"
        )
