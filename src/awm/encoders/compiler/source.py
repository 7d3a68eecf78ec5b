"""Reads a published model's folder: its architecture, weights, pooling and prefixes."""

import hashlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from awm.encoders.catalog import TOKENIZER_FILE, Card, short_name
from awm.errors import ModelError

SAFETENSORS_FILE = "model.safetensors"
ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
SETTINGS_FILES = (
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    TOKENIZER_FILE,
)
MAX_TOKENS = 512

_ARCHITECTURES = ("bert", "roberta", "xlm-roberta")
_POOLING_MODES = {"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean"}
_POOLING_MODES |= {"max": "max", "max_tokens": "max"}
_E5 = re.compile(r"(^|[-_])e5([-_]|$)", re.IGNORECASE)


class Source:
    """A model's files, as its publisher laid them out."""

    def __init__(self, model: str, folder: Path) -> None:
        for required in ("config.json", TOKENIZER_FILE):
            if not (folder / required).is_file():
                raise ModelError(
                    f"{model} has no {required}. Name a model on the hub as owner/name, or a folder that holds "
                    f"config.json, {TOKENIZER_FILE} and {SAFETENSORS_FILE}."
                )
        self.model = model
        self.folder = folder
        self.config: dict[str, Any] = self._json("config.json")
        present = [name for name in (SAFETENSORS_FILE, *ONNX_FILES) if (folder / name).is_file()]
        self.weights = folder / choose_weights(model, self.config, present)

    @property
    def is_classifier(self) -> bool:
        return any(name.endswith("ForSequenceClassification") for name in self.config.get("architectures") or [])

    @property
    def first_position(self) -> int:
        """RoBERTa numbers its positions from just after the padding token's id."""
        return int(self.config.get("pad_token_id", 1)) + 1 if "roberta" in self.config.get("model_type", "") else 0

    def card(self) -> Card:
        pooling, (query_prefix, document_prefix) = self._pooling(), self._prefixes()
        with self.weights.open("rb") as file:
            weights_digest = hashlib.file_digest(file, "sha256").hexdigest()
        identity = json.dumps([weights_digest, pooling, query_prefix, document_prefix])
        return Card(
            fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:12],
            max_tokens=self._max_tokens(),
            labels=self._labels(),
            pooling=pooling,
            query_prefix=query_prefix,
            document_prefix=document_prefix,
        )

    def _labels(self) -> list[str]:
        if not self.is_classifier:
            return []
        # A configuration leaves its labels out when they are the default two.
        names = self.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return [names[str(index)] for index in range(len(names))]

    def _max_tokens(self) -> int:
        positions = int(self.config.get("max_position_embeddings", MAX_TOKENS)) - self.first_position
        trained = int(self._json("sentence_bert_config.json").get("max_seq_length") or positions)
        return min(positions, trained, MAX_TOKENS)

    def _pooling(self) -> str:
        for module in self._json("modules.json"):
            if not module["type"].endswith(("Transformer", "Pooling", "Normalize")):
                raise ModelError(f"{self.model} needs {module['type']}, which is unsupported. Choose another model.")
        settings = self._json("1_Pooling/config.json")
        flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "_mode_" in key and on]
        mode = str(settings.get("pooling_mode") or "+".join(flags) or "mean")
        if mode not in _POOLING_MODES:
            raise ModelError(f"{self.model} pools by {mode}. Choose a model that pools by mean, cls or max.")
        return _POOLING_MODES[mode]

    def _prefixes(self) -> tuple[str, str]:
        prompts = self._json("config_sentence_transformers.json").get("prompts") or {}
        query, document = prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or ""
        # The e5 models were trained with prefixes, but say so only in their README.
        if not (query or document) and _E5.search(short_name(self.model)):
            return "query: ", "passage: "
        return query, document

    def _json(self, name: str) -> Any:
        path = self.folder / name
        return json.loads(path.read_bytes()) if path.is_file() else {}


def choose_weights(model: str, config: dict[str, Any], files: Collection[str]) -> str:
    """Safetensors where we can build the graph ourselves, which is faster; else the publisher's graph."""
    kind = config.get("model_type")
    activation, positions = config.get("hidden_act", "gelu"), config.get("position_embedding_type", "absolute")
    buildable = kind in _ARCHITECTURES and (activation, positions) == ("gelu", "absolute")
    if buildable and SAFETENSORS_FILE in files:
        return SAFETENSORS_FILE
    for name in ONNX_FILES:
        if name in files:
            return name
    if buildable:
        raise ModelError(f"{model} has neither {SAFETENSORS_FILE} nor model.onnx. Choose a model that has one.")
    raise ModelError(
        f"{model} has an unsupported architecture ({kind}, {activation}, {positions} positions). "
        "Choose a BERT, RoBERTa or XLM-RoBERTa model, or one that comes with model.onnx."
    )
