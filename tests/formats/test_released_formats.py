"""What a release stored opens, whole, in every later one. The samples are never made again."""

import gzip

import pytest

from awm import Memory
from awm.store import migrations
from tests.formats.sample import FOLDER


@pytest.fixture(params=range(1, len(migrations.STEPS) + 1))
def sample(request, tmp_path):
    path = tmp_path / "sample.db"
    path.write_bytes(gzip.decompress((FOLDER / f"{request.param}.db.gz").read_bytes()))
    return path


def assert_whole(memory):
    cap = memory.recall("how large may an upload be?")[0]
    versions = memory.history(cap.id).versions
    assert [version.content for version in versions] == ["Uploads are capped at 20 MB.", "Uploads are capped at 75 MB."]
    assert "topic=uploads" in versions[0].tags
    assert "Kafka" not in memory.recall("where do jobs run?").text
    assert [pin.concept for pin in memory.pins.list()] == ["Main branch"]
    assert [guard.pattern for guard in memory.guards.list()] == ["git push --force"]
    assert memory.tasks.next().concept == "Rotate the keys"
    assert [task.content for task in memory.tasks.list("blocked")] == ["With Zoë in 東京."]
    assert memory.checkpoints.get("monday").current_task == "Rotating the keys"
    assert memory.recall("when does the office close?")[0].content == "The office closes at six."
    assert not memory.backups.check().faults


def test_a_store_of_each_format_opens(sample, loaded_models):
    with Memory(sample, agent="billing", workspace="team") as memory:
        assert_whole(memory)


def test_a_backup_of_each_format_restores(sample, open_memory):
    memory = open_memory(workspace="team")
    memory.backups.restore(sample)
    assert_whole(memory)
