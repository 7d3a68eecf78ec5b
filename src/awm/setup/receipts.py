"""What set-up did, kept in the user's own folder, for `--uninstall` and `awm doctor`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from awm.errors import InvalidInput
from awm.setup import files

FILE = "setup.json"


@dataclass(frozen=True, kw_only=True)
class Installation:
    """One client's set-up. `folder` is the project, or for all projects, the client's own folder."""

    client: str
    everywhere: bool
    folder: str
    program: str = "awm"
    hook_program: str = "awm-hook"
    variables: dict[str, str] = field(default_factory=dict)
    hooks: bool = True
    instructions: bool = True

    @property
    def place(self) -> tuple[str, bool, str]:
        return self.client, self.everywhere, self.folder

    @property
    def command(self) -> str:
        return f"awm setup {self.client}{' --global' if self.everywhere else ''}"


@dataclass
class Receipts:
    """`made` has files and folders. `empty` has, by file, the keys that were there with nothing in them."""

    installations: list[Installation] = field(default_factory=list)
    made: list[str] = field(default_factory=list)
    empty: dict[str, list[list[str]]] = field(default_factory=dict)
    trusted: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, home: Path) -> Self:
        if (data := files.read(home / FILE)) is None:
            return cls()
        try:
            stored = json.loads(data)
            installations = [Installation(**each) for each in stored["installations"]]
            return cls(installations, list(stored["made"]), dict(stored["empty"]), list(stored["trusted"]))
        except (ValueError, TypeError, KeyError) as error:
            raise InvalidInput(f"{home / FILE} is not as awm wrote it. Delete it, and run `awm setup`.") from error

    def saving(self, home: Path) -> files.Change:
        path = files.real(home / FILE)
        content = None if self == Receipts() else json.dumps(asdict(self), indent=2).encode()
        return files.Change(path, files.read(path), content, private=True)
