"""The paths, commands and symbols that a note names: each once, tagged ones first. It runs on every write."""

import re
from collections.abc import Iterable, Iterator, Sequence

from awm.text import shell

MAX_MENTION_CHARS = 300

MAX_ARGUMENTS = 200

_ANY_PATH = "path=*"

_EXTENSIONS = frozenset(
    """astro bash bat bazel c cc cfg cjs clj cmake conf cpp cs css csv cts cxx dart db erb erl ex exs gql go gradle
    graphql h hcl hh hpp hs htm html ini ipynb j2 java jl jpg js json jsonc jsonl jsx kt kts lock log lua md mdx mjs
    mk mod mts nix pdf pem php plist png prisma properties proto ps1 py pyi rake rb rs rst sass scala scss sh sql
    sqlite svelte svg swift tf tfvars toml ts tsv tsx txt vue xml yaml yml zig zsh""".split()  # noqa: SIM905
)
_FILE_NAMES = ("Makefile", "Dockerfile", "Justfile", "justfile", "Gemfile", "Rakefile", "Procfile", "Jenkinsfile")
_FOLDERS = frozenset(
    """app apps assets bin cmd components config crates docs etc examples home infra internal lib migrations mnt
    node_modules opt packages pkg scripts services spec src srv tests tmp tools usr Users var vendor""".split()  # noqa: SIM905
)
_NOT_FILES = frozenset(
    """node.js next.js nuxt.js vue.js react.js three.js d3.js express.js chart.js nest.js console.log math.log
    res.json response.json request.json self.db this.db""".split()  # noqa: SIM905
)
# What opens a line of code or a phrase, and no command.
_NOT_PROGRAMS = frozenset(
    """a an and assert async await class const def else except false fn for from func function if impl import in
    interface is let new no not null or pub public raise return select static struct the throw true try type use var
    void while with yield""".split()  # noqa: SIM905
)

_CODE = re.compile(r"(?<!`)`{1,2}([^`\n]++)`")
_PROMPTED = re.compile(r"^[ \t]*+\$ ++(.+)", re.MULTILINE)
_SHELL_BLOCK = re.compile(r"```(?:sh|bash|zsh|shell)\r?\n([^`]*+)```")
_PATH_HINT = re.compile(r"[/\\]|\.\w|file\b")
_PATH_WORD = re.compile(r"""[^\s`"'“”‘’(),;<>{}|=—，。]+\(?""")
_LOCATION = re.compile(r"(?<!^[A-Za-z]):.*|#.*")
_PATH = re.compile(r"(?:[A-Za-z]:(?=/))?[\w.~@+*?/\[\]-]+")
_HOST = re.compile(r"www\..+|.+\.(?:com|org|net|io|dev|ai|co|app|edu|gov|invalid|local)|[\d.]*\d|localhost")
_DOTFILE = re.compile(r"\.(?:env(?:\.[\w.]+)?|[a-z-]+(?:rc|ignore|config|attributes|-versions?)|git|github|venv)")
_COMMAND = re.compile(r"(?:[A-Z_][A-Z\d_]*=\S*+ ++)*+([a-z.~/][\w.~/+-]*+)(?: ++(\S++).*)?")
_SCRIPT = re.compile(r"\S+\.(?:sh|bash|zsh|ps1|bat)|(?:\./|(?:\S*/)?(?:bin|scripts?)/)(?:\S*/)?[\w-]+(?:\.(?:py|rb))?")
_NAME = r"[A-Za-z_$][\w$]*+(?:(?:\.|::|\#)[A-Za-z_$][\w$]*+)*+"
_SYMBOL = re.compile(rf"(?<![\w$./\\#@-])(?P<name>{_NAME})(?P<call>\((?!e?s\)))?(?P<more>[/\\-]\w)?")
_SYMBOL_HINT = re.compile(r"[`_(:#]|[a-z][A-Z]")
_DECLARED = re.compile(rf"(?:(?:async|def|class|fn|func|function|struct|type|interface|const) )*({_NAME})(?:\(.*\))?")
_IN_FILE = re.compile(rf"\.(\w++)(?:::?|#(?!L\d))({_NAME})")
_CODE_CASE = re.compile(r"[A-Za-z\d]_|_[A-Za-z]\w*_|[a-z][A-Z]|::")


def paths(text: str, tags: Sequence[str] = ()) -> list[str]:
    """Files, folders and globs, with forward slashes and without line numbers."""
    found = [_bare(value) for value in _tagged(tags, "file=", "path=") if "://" not in value]
    if _PATH_HINT.search(text):
        quoted = set(_CODE.findall(text))
        for chunk in text.split():
            if "://" in chunk or not _PATH_HINT.search(chunk):
                continue
            for word in _PATH_WORD.findall(chunk.replace("](", " ")):
                if len(word) <= MAX_MENTION_CHARS and _is_path(path := _in_prose(word), word in quoted):
                    found.append(path)
    return _distinct(found)


def commands(text: str, tags: Sequence[str] = ()) -> list[str]:
    """Shell commands: tagged, in backticks, after a `$ ` prompt or in a shell block."""
    found = _tagged(tags, "cmd=")
    if "`" in text or "$ " in text:
        lines = (line for block in _SHELL_BLOCK.findall(text) for line in block.replace("\\\n", " ").splitlines())
        written = (code.strip().removeprefix("$ ") for code in (*_CODE.findall(text), *_PROMPTED.findall(text), *lines))
        found.extend(filter(_is_command, written))
    return _distinct(found)


def symbols(text: str, tags: Sequence[str] = ()) -> list[str]:
    """Names in code, without parentheses, and qualified with dots: `Rates::pick()` gives `Rates.pick`."""
    found = [value.removesuffix("()") for value in _tagged(tags, "symbol=")]
    for source in (*_tagged(tags, "file=", "path="), text):
        found.extend(name for extension, name in _IN_FILE.findall(source) if extension in _EXTENSIONS)
    if _SYMBOL_HINT.search(text):
        found.extend(_written_symbols(text))
    return _distinct(name.replace("::", ".").replace("#", ".") for name in found)


def terms_of_note(text: str, tags: Sequence[str]) -> list[str]:
    """Index terms by which a tool's command or path finds the note that names it."""
    named = [f"command={key}" for command in commands(text, tags) if (key := shell.named_key(command))]
    return named + [_path_term(path) for path in paths(text, tags)]


def terms_of_use(command: str, paths: Sequence[str]) -> list[str]:
    """A note may name the file itself, any folder above it, or a pattern."""
    segments = {f"path={segment}" for path in paths for segment in path.split("/") if segment}
    return [*(f"command={key}" for key in shell.command_keys(command)), *segments, *[_ANY_PATH] * bool(paths)]


def path_arguments(command: str) -> list[str]:
    """The words of a command line that may be paths."""
    words = (word.strip("'\"<>;&|()") for word in command.replace(">", " ").split()[1:MAX_ARGUMENTS])
    return [word for word in words if word and not word.startswith("-")]


def _written_symbols(text: str) -> Iterator[str]:
    for code in _CODE.findall(text):
        declared = _DECLARED.fullmatch(code[:MAX_MENTION_CHARS])
        if declared and ("(" in code or not _is_path(_bare(declared[1]), quoted=True)):
            yield declared[1]
    for word in _SYMBOL.finditer(text):
        name = word["name"]
        if len(name) > MAX_MENTION_CHARS or word["more"]:
            continue
        if word["call"] or (_CODE_CASE.search(name) and not _is_path(_bare(name), quoted=False)):
            yield name


def _tagged(tags: Sequence[str], *prefixes: str) -> list[str]:
    return [tag.partition("=")[2].strip() for tag in tags if tag.startswith(prefixes)]


def _distinct(found: Iterable[str]) -> list[str]:
    return [mention for mention in dict.fromkeys(found) if 0 < len(mention) <= MAX_MENTION_CHARS]


def _bare(path: str) -> str:
    return _LOCATION.sub("", path).replace("\\", "/")


def _in_prose(word: str) -> str:
    """A word without the punctuation and the Markdown around it."""
    word = word.rstrip(".!?:")
    if word.startswith("*") and word.endswith("*") and not word.endswith(("/*", "/**")):
        word = word.strip("*")
    if word.count("[") != word.count("]") or (word.startswith("[") and word.endswith("]")):
        word = word.strip("[]")
    return _bare(word)


def _is_path(path: str, quoted: bool) -> bool:
    if not _PATH.fullmatch(path) or path.startswith(("-", "@")) or not any(map(str.isalpha, path)):
        return False
    *folders, name = path.split("/")
    stem, _, extension = name.rpartition(".")
    if name.lower() in _NOT_FILES and (not folders or name[0].isupper()):
        return False
    is_file = (bool(stem) and extension in _EXTENSIONS) or name in _FILE_NAMES or bool(_DOTFILE.fullmatch(name))
    if not folders:
        return is_file and "@" not in name
    if _HOST.fullmatch(folders[0]) or "@" in folders[0]:
        return False
    if not folders[0]:
        # `/api/users` is a route, and `/compact` a command.
        return is_file or (path.split("/")[1] in _FOLDERS and len(folders) > 1)
    if is_file or not name or "*" in name or folders[0] in _FOLDERS or folders[0].startswith((".", "~")):
        return True
    # Only backticks tell `billing/rates` from "and/or".
    return quoted and folders[0] not in ("origin", "upstream", "refs", "application", "text")


def _is_command(code: str) -> bool:
    command = _COMMAND.fullmatch(code) if len(code) <= MAX_MENTION_CHARS else None
    if not command:
        return False
    program, argument = command.groups()
    if argument is None:
        return bool(_SCRIPT.fullmatch(program))
    is_operator = not argument.strip("=!<>+-*/%:?") and argument not in ("-", "--", "<", ">", "*", "/")
    return program not in _NOT_PROGRAMS and not is_operator and not argument.startswith(("(", "{"))


def _path_term(path: str) -> str:
    last = path.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return _ANY_PATH if any(wildcard in last for wildcard in "*?[") else f"path={last}"
