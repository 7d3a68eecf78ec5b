"""What one check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """`fix` comes with every status but `ok`."""

    status: Literal["ok", "warning", "failure"]
    subject: str
    detail: str
    fix: str | None = None
