import shutil
from pathlib import Path

import platformdirs
import pytest

from awm.encoders.compiler import download


@pytest.fixture(scope="session")
def shared_cache() -> Path:
    return platformdirs.user_cache_path("awm") / "models"


@pytest.fixture(scope="session")
def tiny_download() -> Path:
    return download("cross-encoder/ms-marco-TinyBERT-L2-v2")


@pytest.fixture
def tiny_folder(tiny_download: Path, tmp_path: Path) -> Path:
    """A private copy of a small real cross-encoder, for a test to alter."""
    return Path(shutil.copytree(tiny_download, tmp_path / "tiny"))
