"""Colour, wrapping and progress bars. Only output to a terminal pays for importing rich, which obeys NO_COLOR."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

# Longer lines of prose are hard to follow.
MAX_WIDTH = 120


def show(stream: TextIO, lines: Iterable[tuple[Sequence[tuple[str, str]], int, bool]]) -> None:
    """Each line is its styled spans, its indent, and whether it is clipped."""
    console = Console(file=stream)
    with console:
        for spans, indent, clipped in lines:
            width = max(min(console.width, MAX_WIDTH) - indent, 1)
            text = Text.assemble(*spans)
            if clipped:
                text.truncate(width, overflow="ellipsis")
            for row in text.wrap(console, width, overflow="fold"):
                row.rstrip()
                console.print(Text(" " * indent) + row, soft_wrap=True)


@contextmanager
def bar(label: str) -> Iterator[Callable[[int, int], None]]:
    columns = TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(label, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
