"""One pool at several sizes: real memories, then filler. The stores are kept until what they hold would differ."""

import hashlib
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from awm import Embedder, Memory
from awm.store import migrations
from awm.text.terms import index_terms
from benchmarks import filler, stores
from benchmarks.datasets import Dataset
from benchmarks.embeddings import CachedEmbedder, passages_of, real_embedder
from benchmarks.places import CACHE, Skipped

BATCH = 10_000
# Rounded up, to check the disk beforehand.
BYTES_A_MEMORY = 4000


def real_part(dataset: Dataset, sizes: Sequence[int]) -> Dataset:
    """Every size holds the same real memories: as many as fit the smallest."""
    return replace(dataset, memories=dataset.memories[: min(sizes)])


def built(real: Dataset, sizes: Sequence[int]) -> dict[int, Path]:
    """The store of each size, smallest first. Each grows from a copy of the one before."""
    embedder = CachedEmbedder(real_embedder())
    folder = _folder(real, embedder)
    paths = {size: folder / f"{len(real.memories)}-real-of-{size}.db" for size in sorted(sizes)}
    smaller = None
    for size, path in paths.items():
        if not path.exists():
            _build(real, embedder, smaller, size, path)
        smaller = size, path
    return paths


def _folder(real: Dataset, embedder: Embedder) -> Path:
    """Named for the schema and for what is derived from the text. Stores of any other name are deleted."""
    sample = real.memories[:500]
    terms = [index_terms(record.concept, record.content, record.tags) for record in sample]
    recipe = repr((migrations.STEPS, embedder.name, terms, passages_of(sample)))
    folder = CACHE / "large-stores" / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not folder.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
    return folder


def _build(real: Dataset, embedder: Embedder, smaller: tuple[int, Path] | None, size: int, path: Path) -> None:
    scratch = path.parent / "partial"
    shutil.rmtree(scratch, ignore_errors=True)
    if shutil.disk_usage(path.parent).free < size * BYTES_A_MEMORY:
        raise Skipped(f"a store of {size:,} memories needs {size * BYTES_A_MEMORY / 1e9:.1f} GB free in {CACHE}.")
    print(f"Building a store of {size:,} memories, once", file=sys.stderr)
    scratch.mkdir()
    settings = stores.isolated(scratch)
    if smaller:
        held = smaller[0]
        shutil.copyfile(smaller[1], settings.location)
    else:
        with Memory(settings=settings, embedder=embedder) as memory:
            held = len(stores.write(memory, real))
    synthetic = filler.SyntheticEmbedder(embedder.name, embedder.embed_documents(passages_of(real.memories)), size)
    with Memory(settings=settings, embedder=synthetic) as memory:
        for start in range(held, size, BATCH):
            memory.write_many(filler.notes(real.memories, min(BATCH, size - start), seed=start))
        memory.catch_up()
    Path(settings.location).rename(path)
    shutil.rmtree(scratch)
