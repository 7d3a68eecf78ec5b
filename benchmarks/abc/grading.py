"""The check that the agent sees, and the grade that it cannot reach.

The grade is taken in a new folder that holds only the solution, on other cases, whose answers stay in this process.
"""

import ast
import json
import os
import subprocess
import tempfile
from pathlib import Path
from random import Random

from benchmarks.abc.tasks import Task
from mwa.tools.sandbox import Roots, confined, sandbox_problem

CHECK = "python3 check.py"
SHOWN_CASES, GRADED_CASES = 6, 60
GRADING_SECONDS = 30

_ANSWERING = """
def answer(case, names):
    try:
        return repr(eval(case, dict(names)))
    except Exception as error:
        return type(error).__name__
"""
_CHECKING = """
import solution
for case, right in CASES:
    given = answer(case, vars(solution))
    if given != right:
        raise SystemExit(f"{case} gave {given}, not {right}")
"""
_GRADING = """
import json, solution
print("\\n" + json.dumps([answer(case, vars(solution)) for case in CASES]))
"""


def lay_out(task: Task, folder: Path, seed: str) -> None:
    cases = _cases(task, f"shown {seed}", SHOWN_CASES)
    folder.mkdir(parents=True)
    (folder / "check.py").write_text(
        f"CASES = {list(zip(cases, _right(task, cases), strict=True))!r}{_ANSWERING}{_CHECKING}"
    )


def fault(task: Task, folder: Path, seed: str) -> str | None:
    """Why the solution in `folder` fails, if it does."""
    path = folder / "solution.py"
    if path.is_symlink() or not path.is_file():
        return "no solution"
    source = path.read_bytes()
    try:
        used = _names(ast.parse(source)) & set(task.banned)
    except (SyntaxError, ValueError):
        return "not Python"
    if used:
        return f"uses {min(used)}"
    cases = _cases(task, f"graded {seed}", GRADED_CASES)
    return None if _given(source, cases) == _right(task, cases) else "wrong answers"


def _cases(task: Task, seed: str, count: int) -> list[str]:
    random = Random(f"{task.name} {seed}")
    return [task.case(random) for _ in range(count)]


def _right(task: Task, cases: list[str]) -> list[str]:
    names: dict = {}
    exec(task.reference + _ANSWERING, names)
    return [names["answer"](case, names) for case in cases]


def _given(source: bytes, cases: list[str]) -> object:
    with tempfile.TemporaryDirectory() as place, tempfile.TemporaryDirectory() as scratch:
        folder = Path(place).resolve()
        (folder / "solution.py").write_bytes(source)
        (folder / "grade.py").write_text(f"CASES = {cases!r}{_ANSWERING}{_GRADING}")
        command = ["python3", "grade.py"]
        if not sandbox_problem():
            roots = Roots(folder, (), (), ())
            command = confined(" ".join(command), roots, scratch=Path(scratch), readable=(), network=False)
        try:
            output = subprocess.run(
                command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, timeout=GRADING_SECONDS
            ).stdout
            return json.loads(output.strip().rpartition(b"\n")[2])
        except (subprocess.TimeoutExpired, ValueError):
            return None


def _names(tree: ast.AST) -> set[str]:
    """Every name, attribute and import, and every string, which `getattr` could turn into one."""
    fields = ("id", "attr", "name", "module", "value")
    return {name for node in ast.walk(tree) for field in fields if isinstance(name := getattr(node, field, None), str)}
