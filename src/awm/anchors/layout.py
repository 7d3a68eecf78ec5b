"""Finds definitions without a parser: a line that declares the name, and then its brackets or its indentation."""

import re

PYTHON = frozenset((".py", ".pyi"))
_INDENTED = PYTHON | {".rb", ".rake"}
_BRACED = frozenset(
    """.js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte .go .rs .java .kt .kts .scala .c .h .cc .cpp .cxx .hh .hpp
    .cs .swift .php .dart .zig""".split()  # noqa: SIM905
)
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
_PARENTHESIS = re.compile(r"[()]")
_BODY = re.compile(r"\s*(?:(?::|->|throws\b|const\b|noexcept\b|override\b|async\b|where\b)[^;{}=]*)?\{")
_GOES_ON = ("=", "=>", ",", "+", "|", "&", "?", "\\", "where")


def spans(source: str, suffix: str, symbol: str) -> list[range]:
    """The lines of each definition of a dotted name."""
    if suffix not in _INDENTED and suffix not in _BRACED:
        return []
    indented = suffix in _INDENTED
    noise = _INDENTED_NOISE if indented else _RUST_NOISE if suffix == ".rs" else _BRACED_NOISE
    lines = noise.sub(_blank, source).split("\n")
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


def _blank(noise: re.Match[str]) -> str:
    """A comment becomes nothing and a string a placeholder, over as many lines."""
    return ("" if noise[0][0] in "/#" else "0") + "\n" * noise[0].count("\n")


def _named(lines: list[str], name: str, indented: bool) -> list[range]:
    word = rf"{re.escape(name)}(?![\w$])"
    declared = re.compile(
        rf"(?<![\w.]){_KEYWORD}{word}"
        rf"|\b(?:struct|enum|union|type)\s+{word}\s*(?:[<{{=(:\[]|$|struct\b|interface\b|implements\b)"
        # A variable counts at the top level or with a modifier; any other is a local.
        rf"|^(?:\s*{_MODIFIERS}+(?:[\w<>\[\]]+\s+)*|(?:const|let|var|val|type)\s+)?{word}\s*(?::[^=]+)?=(?!=)"
        rf"|^\s*(?:(?:const|let|var)\s+)?{word}\s*[:=]\s*(?:async\s*)?(?:function\b|(?:\([^()]*\)|\w+)[^=(]*=>)"
        rf"|^type\s+{word}"
    )
    method = re.compile(rf"([\w\s<>\[\],*&:?@~]*?)(?<![\w$]){word}\s*(?:<[^()]*>)?(?=\()")
    found: list[range] = []
    for at, line in enumerate(lines):
        if name not in line or len(line) > _MAX_LINE_CHARS or (found and at in found[-1]):
            continue
        if declared.search(line) or (not indented and _opens_method(method.match(line), lines, at)):
            found.append(range(at, (_indentation_end if indented else _bracket_end)(lines, at)))
            if len(found) == _MAX_DEFINITIONS:
                break
    return found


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
