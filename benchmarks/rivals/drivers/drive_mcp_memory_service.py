"""mcp-memory-service's default search, called on its sqlite-vec storage with no server in between."""

from pathlib import Path

import job
from mcp_memory_service.embeddings.onnx_embeddings import ONNXEmbeddingModel
from mcp_memory_service.models.memory import Memory
from mcp_memory_service.storage.sqlite_vec import SqliteVecMemoryStorage
from mcp_memory_service.utils.hashing import generate_content_hash


class McpMemoryService:
    """Each agent has a database of its own."""

    def __init__(self, store: Path, model: Path) -> None:
        # Its own download would land here, in the scratch home.
        ONNXEmbeddingModel.DOWNLOAD_PATH.mkdir(parents=True)
        (ONNXEmbeddingModel.DOWNLOAD_PATH / ONNXEmbeddingModel.EXTRACTED_FOLDER_NAME).symlink_to(model)
        self._store = store
        self._storages: dict[str, SqliteVecMemoryStorage] = {}

    async def add(self, id: str, agent: str, text: str, tags: list[str]) -> None:
        memory = Memory(content=text, content_hash=generate_content_hash(text), tags=tags, metadata={"source": id})
        # It would refuse near-duplicates, and then be scored on memories that it does not hold.
        stored, message = await (await self._of(agent)).store(memory, skip_semantic_dedup=True)
        if not stored and "duplicate" not in message.lower():
            raise RuntimeError(message)

    async def search(self, agent: str, query: str, limit: int) -> list[str]:
        found = await (await self._of(agent)).retrieve(query, n_results=limit)
        return [hit.memory.metadata["source"] for hit in found]

    async def close(self) -> None:
        for storage in self._storages.values():
            await storage.close()

    async def _of(self, agent: str) -> SqliteVecMemoryStorage:
        if agent not in self._storages:
            storage = self._storages[agent] = SqliteVecMemoryStorage(str(self._store / f"{agent}.db"))
            await storage.initialize()
            if not isinstance(storage.embedding_model, ONNXEmbeddingModel):
                raise RuntimeError("mcp-memory-service fell back to another embedder.")
        return self._storages[agent]


if __name__ == "__main__":
    job.main(McpMemoryService)
