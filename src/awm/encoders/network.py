"""Runs a compiled model on texts or pairs of texts."""

import os
import re
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from awm.encoders.catalog import GRAPH_FILE, TOKENIZER_FILE, Card
from awm.errors import ModelError

# ONNX Runtime reads this as it is imported; its API for the same comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as _native

Floats = NDArray[np.float32]

MAX_THREADS = 4
# Far more than real text needs, so that cutting by characters first loses no token that the model would see.
MAX_CHARS_PER_TOKEN = 16

# ONNX Runtime's errors share no base class.
_RUNTIME_ERRORS: tuple[type[Exception], ...] = (
    OSError,
    RuntimeError,
    ValueError,
    *(kind for kind in vars(_native).values() if isinstance(kind, type) and issubclass(kind, Exception)),
)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Network:
    """A tokenizer and a graph. Safe to share between threads.

    Every sequence runs alone. int8 activations are scaled by the range of the whole input, so in a batch a text's
    result would depend on its neighbours. Alone it also needs no padding, and cores share the work without spinning.
    """

    def __init__(
        self, model: str, entry: Path, card: Card, threads: int | None = None, *, layers: int | None = None
    ) -> None:
        """With `layers`, only that many run, and the output is the last one's vector for each token."""
        self._model = model
        self._max_tokens = card.max_tokens
        self._threads = threads or min(MAX_THREADS, _usable_cores())
        try:
            self.tokenizer = Tokenizer.from_file(entry / TOKENIZER_FILE).compile()
            options = _options()
            graph = entry / GRAPH_FILE if layers is None else _first_layers(entry, layers, options)
            self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except _RUNTIME_ERRORS as error:
            raise ModelError(f"Cannot load {model}: {error}. Replace its files, or choose another model.") from error
        self._input_names = [node.name for node in self.session.get_inputs()]

    def run(self, *texts: str, max_tokens: int | None = None) -> Floats:
        """The output for one text or one pair: a vector for each token, or a classifier's logits."""
        limit = min(max_tokens or self._max_tokens, self._max_tokens)
        cut = [encodable(text[: limit * MAX_CHARS_PER_TOKEN]) for text in texts]
        try:
            encoding = self.tokenizer.encode(
                cut[0] if len(cut) == 1 else cut,
                encode_special_tokens=True,  # A "[SEP]" in a memory is text.
                padding=None,
                truncation=Truncation(limit),
            )
            inputs = {
                "input_ids": encoding.ids,
                "token_type_ids": encoding.type_ids,
                "attention_mask": encoding.attention_mask,
            }
            feed = {name: np.array([ids], np.int64) for name, ids in inputs.items() if name in self._input_names}
            return np.asarray(self.session.run(None, feed)[0][0], np.float32)
        except _RUNTIME_ERRORS as error:
            raise ModelError(f"Cannot run {self._model}: {error}. Choose another model if this repeats.") from error

    def rows(self, count: int, width: int, compute: Callable[[int], Floats]) -> Floats:
        """A matrix of `compute(0)` to `compute(count - 1)`, worked out on several cores."""
        matrix = np.empty((count, width), np.float32)
        waiting = iter(range(count))
        lock = threading.Lock()
        failures: list[BaseException] = []

        def work() -> None:
            try:
                while not failures:
                    with lock:
                        row = next(waiting, None)
                    if row is None:
                        return
                    matrix[row] = compute(row)
            except BaseException as error:  # noqa: BLE001 - raised below, in the caller's thread
                failures.append(error)

        # The caller works too, so one row costs no thread, and a recall never queues behind a bulk load.
        workers = [threading.Thread(target=work, name="awm-encoder") for _ in range(min(self._threads, count) - 1)]
        for worker in workers:
            worker.start()
        work()
        for worker in workers:
            worker.join()
        if failures:
            raise failures[0]
        return matrix


def encodable(text: str) -> str:
    """The text without lone surrogates, which JSON can carry and the tokenizer refuses."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _first_layers(entry: Path, layers: int, options: onnxruntime.SessionOptions) -> bytes:
    """A graph of our compiler's, cut short. Its weights stay in their file."""
    import onnx  # Slow to import.

    model = onnx.load(entry / GRAPH_FILE, load_external_data=False)
    graph = model.graph
    # The embeddings are normalized once, and each layer twice.
    last = [at for at, node in enumerate(graph.node) if node.op_type == "LayerNormalization"][2 * layers]
    del graph.node[last + 1 :]
    graph.output[0].name = graph.node[last].output[0]
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(entry))
    return bytes(model.SerializeToString())


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    # Both would keep memory for the longest input, and for every length, that was ever seen.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    options.log_severity_level = 4  # Failures are raised, so they need no log line.
    return options


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
