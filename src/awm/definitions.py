"""Finds the definitions in source code: Python's by its syntax tree, and other languages' by their layout.

By layout, a definition is a line that declares the name, and then its brackets or its indentation.
"""

import ast
import re
import threading
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

PYTHON = frozenset((".py", ".pyi"))
_INDENTED = PYTHON | {".rb", ".rake"}
_BRACED = frozenset(
    """.js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte .go .rs .java .kt .kts .scala .c .h .cc .cpp .cxx .hh .hpp
    .cs .swift .php .dart .zig""".split()  # noqa: SIM905
)
SUFFIXES = _INDENTED | _BRACED
# Longer lines are generated code.
_MAX_LINE_CHARS = 400
_MAX_DEFINITIONS = 20
_MAX_PARAMETER_LINES = 40

_STRING = r'''"""[\s\S]*?(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?'''
_SINGLE_QUOTED = r"'(?:[^'\\\n]|\\.){0,400}+'"
_COMMENT = r"//.*|/\*[\s\S]*?(?:\*/|\Z)"
_BRACED_NOISE = re.compile(rf"{_COMMENT}|\\.|{_STRING}|{_SINGLE_QUOTED}|`(?:[^`\\]|\\[\s\S])*+`")
# In Rust a lone quote opens a lifetime.
_RUST_NOISE = re.compile(rf"""{_COMMENT}|"(?:[^"\\]|\\[\s\S])*+"?|'(?:[^'\\\n]|\\.)'""")
_INDENTED_NOISE = re.compile(rf"#.*|'''[\s\S]*?(?:'''|\Z)|{_STRING}|{_SINGLE_QUOTED}")

_KEYWORD = (
    r"(?:def|class|module|function\*?|func|fn|fun|interface|trait|object|record|namespace|macro_rules!|#\s*define)"
    r"\s+(?:self\.|\*\s*|\([^()]*\)\s*)?"
)
_MODIFIERS = r"(?:(?:export|declare|pub(?:\(\w+\))?|public|private|protected|static|final|readonly|typedef)\s+)"
_STATEMENT = re.compile(r"\b(?:return|new|await|throw|else|if|while|for|switch|match|case|go|defer|yield|in|import)\b")
_ANY_NAME = r"(?!(?:if|for|foreach|while|switch|catch|using|lock|function|func|return)\b)(?:[^\W\d]|\$)[\w$]*+"
_PARENTHESIS = re.compile(r"[()]")
_BODY = re.compile(r"\s*(?:(?::|->|throws\b|const\b|noexcept\b|override\b|async\b|where\b)[^;{}=]*)?\{")
_GOES_ON = ("=", "=>", ",", "+", "|", "&", "?", "\\", "where")

_parser_lock = threading.Lock()


def definition(source: str, suffix: str, symbol: str) -> str | None:
    """The whole lines that define a dotted name, with every overload. None if there are none."""
    name = symbol.rpartition(".")[2]
    if not name or name not in source:
        return None
    defined = _python_definitions(source) if suffix in PYTHON else None
    if defined is None:
        spans = _spans_by_layout(source, suffix, symbol)
    else:
        spans = [span for full, span in defined if full == symbol]
        spans = spans or [span for full, span in defined if full.endswith(f".{symbol}")]
    lines = source.split("\n")
    return "\n".join(line for span in spans for line in lines[span.start : span.stop]) or None


def members(source: str, suffix: str, owner: str, within: range) -> list[tuple[str, range]]:
    """The dotted name and lines of what is defined directly in `owner`, whose lines are `within`. The file's is ""."""
    defined = _python_definitions(source) if suffix in PYTHON else None
    if defined is not None:
        return [(name, span) for name, span in defined if name.rpartition(".")[0] == owner and span.start in within]
    if not owner:
        return _outermost(source, suffix, within)
    return [(f"{owner}.{name}", span) for name, span in _outermost(source, suffix, within[1:])]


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


def _spans_by_layout(source: str, suffix: str, symbol: str) -> list[range]:
    """The lines of each definition of a dotted name."""
    if suffix not in SUFFIXES:
        return []
    indented, lines = suffix in _INDENTED, _code_lines(source, suffix)
    *owners, name = symbol.split(".")
    found = _named(lines, name, indented)
    if not owners:
        return found
    # A method is inside its class or its `impl`, or names its owner as Go and C++ do.
    owner = re.compile(rf"\b{re.escape(owners[-1])}\b")
    blocks = _named(lines, owners[-1], indented)
    impls = [at for at, line in enumerate(lines) if line.lstrip().startswith("impl") and owner.search(line)]
    blocks += [range(at, _bracket_end(lines, at)) for at in impls[:_MAX_DEFINITIONS]]
    return [
        span
        for span in found
        if any(span.start in block for block in blocks) or owner.search(lines[span.start].partition(name)[0])
    ]


def _outermost(source: str, suffix: str, within: range) -> list[tuple[str, range]]:
    """The name and lines of each definition among these lines that lies in no other of them."""
    lines = _code_lines(source, suffix)[within.start : within.stop]
    return [
        (name, range(within.start + span.start, within.start + span.stop))
        for name, span in _definitions(lines, "", suffix in _INDENTED)
    ]


@lru_cache(maxsize=2)
def _code_lines(source: str, suffix: str) -> list[str]:
    noise = _INDENTED_NOISE if suffix in _INDENTED else _RUST_NOISE if suffix == ".rs" else _BRACED_NOISE
    return noise.sub(_blank, source).split("\n")


def _blank(noise: re.Match[str]) -> str:
    """A comment becomes nothing and a string a placeholder, over as many lines."""
    return ("" if noise[0][0] in "/#" else "0") + "\n" * noise[0].count("\n")


def _named(lines: list[str], name: str, indented: bool) -> list[range]:
    return [span for _, span in islice(_definitions(lines, name, indented), _MAX_DEFINITIONS)]


def _definitions(lines: list[str], name: str, indented: bool) -> Iterator[tuple[str, range]]:
    """Of that name, or with none given, of any."""
    word = rf"({re.escape(name) or _ANY_NAME})(?![\w$])"
    declared = re.compile(
        rf"(?<![\w.]){_KEYWORD}{word}"
        rf"|\b(?:struct|enum|union|type)\s+{word}\s*(?:[<{{=(:\[]|$|struct\b|interface\b|implements\b)"
        # A variable counts at the top level or with a modifier; any other is a local.
        rf"|^(?:\s*{_MODIFIERS}+(?:[\w<>\[\]]+\s+)*|(?:const|let|var|val|type)\s+)?{word}\s*(?::[^=]+)?=(?!=)"
        rf"|^\s*(?:(?:const|let|var)\s+)?{word}\s*[:=]\s*(?:async\s*)?(?:function\b|(?:\([^()]*\)|\w+)[^=(]*=>)"
        rf"|^type\s+{word}"
    )
    method = re.compile(rf"([\w\s<>\[\],*&:?@~]*?)(?<![\w$]){word}\s*(?:<[^()]*>)?(?=\()")
    end = 0
    for at, line in enumerate(lines):
        if at < end or name not in line or len(line) > _MAX_LINE_CHARS:
            continue
        head = declared.search(line)
        if not head and not indented and _opens_method(opening := method.match(line), lines, at):
            head = opening
        if head:
            end = (_indentation_end if indented else _bracket_end)(lines, at)
            yield head[head.lastindex or 0], range(at, end)


def _opens_method(head: re.Match[str] | None, lines: list[str], at: int) -> bool:
    """A call looks the same as far as its closing parenthesis, but no body follows that."""
    if not head or _STATEMENT.search(head[1]):
        return False
    rest = "\n".join(line[:_MAX_LINE_CHARS] for line in lines[at : at + _MAX_PARAMETER_LINES])[head.end() :]
    depth = 0
    for parenthesis in _PARENTHESIS.finditer(rest):
        depth += 1 if parenthesis[0] == "(" else -1
        if depth == 0:
            return bool(_BODY.match(rest, parenthesis.end()))
    return False


def _opened(line: str) -> int:
    return sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))


def _bracket_end(lines: list[str], start: int) -> int:
    depth = 0
    for at in range(start, len(lines)):
        depth += _opened(lines[at])
        line, following = lines[at].rstrip(), "".join(lines[at + 1 : at + 2]).lstrip()
        goes_on = line.endswith(_GOES_ON) or following.startswith(("{", ".", "|", "?", ":", "where", "throws"))
        if depth <= 0 and (line.endswith(("}", "},", ";")) or not goes_on):
            return at + 1
    return len(lines)


def _indentation_end(lines: list[str], start: int) -> int:
    margin = len(lines[start]) - len(lines[start].lstrip())
    end = start + 1
    for at in range(end, len(lines)):
        code = lines[at].lstrip()
        if not code:
            continue
        indent = len(lines[at]) - len(code)
        if indent == margin and code.rstrip() == "end":
            return at + 1
        if indent <= margin and not re.match(r"[)\]}]|(?:rescue|ensure)\b", code):
            break
        end = at + 1
    return end
