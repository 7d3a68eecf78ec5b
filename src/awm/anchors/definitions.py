"""The source of a symbol's definition: Python's by its syntax tree, other languages' by their layout."""

import ast
import threading
import warnings
from collections.abc import Iterator
from functools import lru_cache

from awm.anchors import layout

_parser_lock = threading.Lock()


def definition(source: str, suffix: str, symbol: str) -> str | None:
    """The whole lines that define a dotted name, with every overload. None if there are none."""
    name = symbol.rpartition(".")[2]
    if not name or name not in source:
        return None
    defined = _python_definitions(source) if suffix in layout.PYTHON else None
    if defined is None:
        spans = layout.spans(source, suffix, symbol)
    else:
        spans = [span for full, span in defined if full == symbol]
        spans = spans or [span for full, span in defined if full.endswith(f".{symbol}")]
    lines = source.split("\n")
    return "\n".join(line for span in spans for line in lines[span.start : span.stop]) or None


def members(source: str, suffix: str, owner: str, within: range) -> list[tuple[str, range]]:
    """The dotted name and lines of what is defined directly in `owner`, whose lines are `within`. The file's is ""."""
    defined = _python_definitions(source) if suffix in layout.PYTHON else None
    if defined is not None:
        return [(name, span) for name, span in defined if name.rpartition(".")[0] == owner and span.start in within]
    if not owner:
        return layout.outermost(source, suffix, within)
    return [(f"{owner}.{name}", span) for name, span in layout.outermost(source, suffix, within[1:])]


@lru_cache(maxsize=8)
def _python_definitions(source: str) -> list[tuple[str, range]] | None:
    """None for a file that does not parse: it is half edited, or written for a newer Python."""
    try:
        # The parser warns about the file's escapes, and the filters that silence it are global.
        with _parser_lock, warnings.catch_warnings(action="ignore"):
            return list(_defined_in(ast.parse(source), "", in_function=False))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _defined_in(parent: ast.AST, prefix: str, in_function: bool) -> Iterator[tuple[str, range]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            first = min(part.lineno for part in (node, *node.decorator_list))
            yield prefix + node.name, range(first - 1, node.end_lineno or first)
            yield from _defined_in(node, f"{prefix}{node.name}.", not isinstance(node, ast.ClassDef))
        elif isinstance(node, ast.Assign | ast.AnnAssign) and not in_function:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    yield prefix + target.id, range(node.lineno - 1, node.end_lineno or node.lineno)
        elif not isinstance(node, ast.expr):
            yield from _defined_in(node, prefix, in_function)
