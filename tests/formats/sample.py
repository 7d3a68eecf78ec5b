"""Makes the sample store of the current format. Run it once, when a format is added: python -m tests.formats.sample"""

import gzip
import tempfile
from pathlib import Path

from awm import Memory
from awm.store import migrations

FOLDER = Path(__file__).parent


def fill(memory):
    cap = memory.write("Upload cap", "Uploads are capped at 20 MB.", tags=["topic=uploads"], created_at="2026-01-10")
    memory.supersede(cap.id, "Uploads are capped at 75 MB.", reason="video receipts")
    wrong = memory.write("Queue", "Jobs run on Kafka.")
    memory.retract(wrong.id, reason="never true")
    rule = memory.write("Main branch", "Never run `git push --force` on main.", memory_class="canonical")
    memory.pins.add(rule.id)
    memory.guards.add(rule.id, commands=["git push --force"])
    first = memory.tasks.add("Rotate the keys", "Before the audit.")
    memory.tasks.add("Book the audit", "With Zoë in 東京.", blocked_by=first.id)
    memory.checkpoints.save("Rotating the keys", session_id="monday")
    memory.write("Office", "The office closes at six.", workspace="team")


def main():
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "memory.db"), agent="billing") as memory:
        fill(memory)
        memory.backups.create(backup := Path(folder, "sample.db"))
        with (FOLDER / f"{len(migrations.STEPS)}.db.gz").open("xb") as file:
            file.write(gzip.compress(backup.read_bytes(), mtime=0))


if __name__ == "__main__":
    main()
