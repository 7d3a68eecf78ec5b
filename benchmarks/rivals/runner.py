"""Has a rival load a set and answer its questions, in a scratch home with a cleared environment."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from awm import Settings
from benchmarks.datasets import Dataset
from benchmarks.places import CACHE, Skipped
from benchmarks.rivals import environments
from benchmarks.scoring import LIMIT, Answer
from benchmarks.timing import warm_ups

DRIVERS = Path(__file__).parent / "drivers"

_ENVIRONMENT = {
    "OPENAI_API_KEY": "dummy",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "MEM0_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUTF8": "1",
}


@dataclass(frozen=True)
class Rival:
    name: str
    driver: str
    needs_spacy: bool = False

    def answers(self, dataset: Dataset) -> list[Answer]:
        if Settings.from_env().embed_model != environments.MODEL:
            raise Skipped(f"the rivals are set up for {environments.MODEL} only.")
        job = {
            "warm_ups": [(question.agent, question.text) for question in warm_ups(dataset)],
            "questions": [(question.agent, question.text) for question in dataset.questions],
            "limit": LIMIT,
        }
        with tempfile.TemporaryDirectory(prefix="awm-rival-") as scratch:
            # A search may record its use, so each run starts from a copy.
            store = shutil.copytree(self._loaded(dataset), Path(scratch, "store"))
            replies = self._run(store, job)
        return [
            Answer(question, found, ms=ms) for question, (found, ms) in zip(dataset.questions, replies, strict=True)
        ]

    def _loaded(self, dataset: Dataset) -> Path:
        """A rival takes minutes to load a set, so its store is kept until the set, the pins or the driver change."""
        memories = [
            {"id": each.id, "agent": each.agent, "text": f"{each.concept}: {each.content}", "tags": each.tags}
            for each in dataset.memories
        ]
        recipe = (environments.PINS / f"{self.name}.txt").read_bytes() + (DRIVERS / self.driver).read_bytes()
        stores = CACHE / "rivals" / self.name / "stores" / dataset.name
        store = stores / hashlib.sha256(recipe + json.dumps(memories).encode()).hexdigest()[:16]
        if not store.exists():
            print(f"Loading {dataset.name} into {self.name}, once", file=sys.stderr)
            shutil.rmtree(stores, ignore_errors=True)
            (partial := stores / "partial").mkdir(parents=True)
            self._run(partial, {"memories": memories})
            partial.rename(store)
        return store

    def _run(self, store: Path, job: dict[str, Any]) -> Any:
        python = environments.interpreter(self.name)
        job = job | {"store": str(store), "model": str(environments.onnx_model())}
        extra = {"PYTHONPATH": str(environments.spacy_model())} if self.needs_spacy else {}
        with tempfile.TemporaryDirectory(prefix="awm-rival-") as home:
            request, reply = Path(home, "job.json"), Path(home, "reply.json")
            request.write_text(json.dumps(job))
            environment = _ENVIRONMENT | extra | {"HOME": home, "TMPDIR": home, "PATH": os.defpath}
            command = [python, DRIVERS / self.driver, request, reply]
            done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
            if done.returncode:
                print(done.stderr, file=sys.stderr)
                last_words = done.stderr.strip().rpartition("\n")[2]
                raise Skipped(f"it ended with status {done.returncode}: {last_words}")
            return json.loads(reply.read_text())


MEM0 = Rival("mem0", "drive_mem0.py", needs_spacy=True)
MCP_MEMORY_SERVICE = Rival("mcp-memory-service", "drive_mcp_memory_service.py")
