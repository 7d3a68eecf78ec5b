"""Builds the ONNX graph of a BERT or RoBERTa encoder from its weights, with ONNX Runtime's fused operators."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from awm.encoders.compiler.source import Source

FUSED = "com.microsoft"
# Seven bits: without VNNI, x86 adds pairs of 8-bit products in 16 bits, and would saturate.
MATRIX_LEVELS = 63
TABLE_LEVELS = 127


def write_graph(source: Source, path: Path, quantized: bool) -> None:
    """Write a graph from token ids to token vectors, or to logits for a classifier."""
    model = _Builder(source, quantized).build()
    # Weights in a file of their own are mapped, so only the rows of words in use take up memory.
    onnx.save_model(model, path, save_as_external_data=True, location=f"{path.stem}.weights")


def _quantize_rows(matrix: NDArray[np.float32], levels: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / np.float32(levels)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


class _Builder:
    """Each method adds nodes and returns the name of their result.

    The int8 graph is for one sequence at a time, and so has no attention mask.
    """

    def __init__(self, source: Source, quantized: bool) -> None:
        self._source = source
        self._quantized = quantized
        self._epsilon = float(source.config.get("layer_norm_eps", 1e-12))
        self._weights = {
            name.removeprefix("bert.").removeprefix("roberta."): tensor.astype(np.float32, copy=False)
            for name, tensor in load_file(source.weights).items()
        }
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def build(self) -> onnx.ModelProto:
        layers, classifier = self._source.config["num_hidden_layers"], self._source.is_classifier
        mask = "" if self._quantized else self._node("Cast", self._input("attention_mask"), to=TensorProto.INT32)
        hidden = self._embeddings()
        for index in range(layers):
            first_only = classifier and self._quantized and index == layers - 1
            hidden = self._layer(f"encoder.layer.{index}", hidden, mask, first_only)
        result = self._classify(hidden) if classifier else hidden
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "encoder", self._inputs, [output], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _embeddings(self) -> str:
        ids = self._input("input_ids")
        positions = self._weights["embeddings.position_embeddings.weight"][self._source.first_position :]
        length = self._node("Shape", ids, start=1)
        places = self._node("Slice", self._constant(positions), self._integers(0), length)
        types = self._weights["embeddings.token_type_embeddings.weight"]
        if len(types) > 1:
            segments = self._node("Gather", self._constant(types), self._input("token_type_ids"))
        else:
            segments = self._constant(types)
        return self._add_and_normalize("embeddings", self._words(ids), self._node("Add", places, segments))

    def _words(self, ids: str) -> str:
        table = self._weights["embeddings.word_embeddings.weight"]
        if not self._quantized:
            return self._node("Gather", self._constant(table), ids)
        levels, scales = _quantize_rows(table, TABLE_LEVELS)
        rows = self._node("Cast", self._node("Gather", self._constant(levels), ids), to=TensorProto.FLOAT)
        return self._node("Mul", rows, self._node("Gather", self._constant(scales[:, None]), ids))

    def _layer(self, name: str, hidden: str, mask: str, first_only: bool) -> str:
        """With `first_only`, the first token alone attends and moves on: a classifier reads no other."""
        asking = self._node("Gather", hidden, self._integers(0), axis=1) if first_only else hidden
        attended = self._node(
            "MultiHeadAttention",
            self._linear(f"{name}.attention.self.query", asking),
            self._linear(f"{name}.attention.self.key", hidden),
            self._linear(f"{name}.attention.self.value", hidden),
            "",
            mask,
            domain=FUSED,
            num_heads=self._source.config["num_attention_heads"],
        )
        attended = self._linear(f"{name}.attention.output.dense", attended)
        hidden = self._add_and_normalize(f"{name}.attention.output", attended, asking)
        wide = self._node("Gelu", self._linear(f"{name}.intermediate.dense", hidden), domain=FUSED)
        return self._add_and_normalize(f"{name}.output", self._linear(f"{name}.output.dense", wide), hidden)

    def _classify(self, hidden: str) -> str:
        is_bert = "classifier.weight" in self._weights
        pooler, head = ("pooler.dense", "classifier") if is_bert else ("classifier.dense", "classifier.out_proj")
        first = self._node("Gather", hidden, self._constant(np.array(0, np.int64)), axis=1)
        return self._exact_linear(head, self._node("Tanh", self._exact_linear(pooler, first)))

    def _linear(self, name: str, values: str) -> str:
        if not self._quantized:
            return self._exact_linear(name, values)
        levels, scales = _quantize_rows(self._weights[f"{name}.weight"], MATRIX_LEVELS)
        matrix, bias = self._constant(levels.T), self._weight(f"{name}.bias")
        return self._node("DynamicQuantizeMatMul", values, matrix, self._constant(scales), "", bias, domain=FUSED)

    def _exact_linear(self, name: str, values: str) -> str:
        product = self._node("MatMul", values, self._constant(self._weights[f"{name}.weight"].T))
        return self._node("Add", product, self._weight(f"{name}.bias"))

    def _add_and_normalize(self, name: str, values: str, skip: str) -> str:
        scale, shift = self._weight(f"{name}.LayerNorm.weight"), self._weight(f"{name}.LayerNorm.bias")
        return self._node("LayerNormalization", self._node("Add", values, skip), scale, shift, epsilon=self._epsilon)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _input(self, name: str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"]))
        return name

    def _weight(self, name: str) -> str:
        return self._constant(self._weights[name])

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
