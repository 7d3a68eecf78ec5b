"""mem0 with `infer=False`, on its default store (embedded Qdrant), with its keyword search on."""

from functools import partial
from pathlib import Path
from unittest.mock import patch

import job
from fastembed import SparseTextEmbedding, TextEmbedding
from mem0 import Memory
from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma
from spacy.lang.en.stop_words import STOP_WORDS

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DIMENSIONS = 384


class Mem0:
    """Each agent has a store of its own: embedded Qdrant filters in Python, so others' memories would slow it."""

    def __init__(self, store: Path, model: Path) -> None:
        if get_nlp_lemma() is None or get_nlp_full() is None:
            raise RuntimeError("spaCy's English model did not load, so mem0's keyword search would be weakened.")
        self._store, self._model = store, str(model)
        self._memories: dict[str, Memory] = {}

    async def add(self, id: str, agent: str, text: str, tags: list[str]) -> None:
        self._of(agent).add(text, user_id=agent, metadata={"source": id}, infer=False)

    async def search(self, agent: str, query: str, limit: int) -> list[str]:
        found = self._of(agent).search(query, top_k=limit, filters={"user_id": agent})
        return [hit["metadata"]["source"] for hit in found["results"]]

    async def close(self) -> None:
        for agent, memory in self._memories.items():
            if memory.vector_store.keyword_search("probe", filters={"user_id": agent}) is None:
                raise RuntimeError("mem0's keyword search was off.")
            memory.vector_store.client.close()

    def _of(self, agent: str) -> Memory:
        if agent not in self._memories:
            self._memories[agent] = self._open(self._store / agent)
        return self._memories[agent]

    def _open(self, folder: Path) -> Memory:
        folder.mkdir(exist_ok=True)
        qdrant = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
        config = {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL, "embedding_dims": DIMENSIONS}},
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "history_db_path": str(folder / "history.db"),
        }
        # mem0 has no setting for a model's folder.
        with patch("mem0.embeddings.fastembed.TextEmbedding", partial(TextEmbedding, specific_model_path=self._model)):
            memory = Memory.from_config(config)
        # Qdrant/bm25 has no weights, only stop words. With spaCy's in their place, nothing is downloaded.
        memory.vector_store._bm25_encoder = SparseTextEmbedding(
            "Qdrant/bm25", specific_model_path=self._model, stopwords=STOP_WORDS
        )
        return memory


if __name__ == "__main__":
    job.main(Mem0)
