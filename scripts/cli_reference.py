"""Rewrites the reference in docs/cli.md from the commands themselves. With --check, it only says if that is due."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from awm.cli.commands import root

PAGE = Path(__file__).parent.parent / "docs" / "cli.md"
MARK = "<!-- The rest of this page is written by scripts/cli_reference.py. -->\n"
DESCRIBED_ABOVE = {"store", "agent", "help"}


def sections(group: click.Group, path: str) -> Iterator[str]:
    for name, command in group.commands.items():
        context = click.Context(command, info_name=f"{path} {name}")
        yield f"### `{path} {name}`"
        yield f"```text\n{path} {name} {' '.join(command.collect_usage_pieces(context))}\n```"
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            yield f"```text{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph
        options = [each for each in command.params if isinstance(each, click.Option)]
        if rows := [row(option, context) for option in options if option.name not in DESCRIBED_ABOVE]:
            yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])
        if isinstance(command, click.Group):
            yield from sections(command, f"{path} {name}")


def row(option: click.Option, context: click.Context) -> str:
    spelling, meaning = ", ".join(option.opts), option.help
    if option.secondary_opts:
        spelling += f" / {', '.join(option.secondary_opts)}"
    if isinstance(option.type, click.Choice):
        spelling += " CHOICE"
        meaning = f"{meaning} One of {', '.join(f'`{choice}`' for choice in option.type.choices)}."
    elif not option.is_flag:
        spelling += f" {option.make_metavar(context)}"
    if not option.is_flag and isinstance(option.default, str | int | float):
        meaning = f"{meaning} Default: `{option.default}`."
    return f"| `{spelling}` | {meaning} |"


def main() -> None:
    page = PAGE.read_text(encoding="utf-8")
    fresh = page.partition(MARK)[0] + MARK + "\n" + "\n\n".join(sections(root, "awm")) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(fresh, encoding="utf-8")
    elif page != fresh:
        sys.exit("docs/cli.md is stale. Run: python scripts/cli_reference.py")


if __name__ == "__main__":
    main()
