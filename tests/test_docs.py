"""Stale docs fail the build."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import awm
from awm import cli
from mwa import cli as agent_cli
from tests.remote.team import ADMIN, keyword_store, serving

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = ("README.md", "docs/python.md", "docs/recall.md", "docs/harness.md", "docs/teams.md", "docs/hive.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", RUNNABLE)
def test_the_python_examples_run(page, tmp_path, monkeypatch, loaded_models):
    monkeypatch.chdir(tmp_path)
    assert blocks(page, "python")
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_examples_that_are_given_a_memory_run(tmp_path, loaded_models):
    with awm.Memory(tmp_path / "memory.db", agent="billing") as memory:
        for code in blocks("docs/learning.md", "python"):
            exec(code, {"memory": memory})
        assert len(memory.search(statuses=["superseded"])) == 1


def test_the_readmes_first_commands_run(tmp_path):
    commands = [line for line in blocks("README.md", "sh")[0].splitlines() if line.startswith("awm ")]
    script = "\n".join([f'PATH="{Path(sys.executable).parent}:$PATH"', *commands])

    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")
    assert "75 MB" in done.stdout
    assert "20 MB" not in done.stdout


def commands(script, program="awm"):
    """The arguments of each line that runs the program."""
    lines = re.findall(rf"^(?:\$ )?(?:\w+=\S* )*{program} (.*?)(?: &)?$", script.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize(("program", "main"), [("awm", cli.main), ("mwa", agent_cli.main)])
def test_every_example_has_a_real_command_and_real_options(program, main, capsys):
    found = commands("".join(block for page in PAGES for block in blocks(page, "(?:sh|console)")), program)
    assert found
    for words in found:
        own = words[: words.index("--")] if "--" in words else words
        assert main([*own, "--help"]) == 0, (words, capsys.readouterr().err)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, which is the home folder too."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("AWM_EMBED_MODEL", "none")
    monkeypatch.setenv("AWM_AGENT_ID", "shop")
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("# Shop\n\nIt sells kettles.\n")
    (tmp_path / "docs" / "queue.md").write_text("# Queue\n\nJobs run on RabbitMQ.\n")
    return tmp_path


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("cli", "Superseded"),
        ("backups", "replaced"),
        ("teams", "Revoked"),
        ("transfer", "integer cents"),
        ("sync", "file added"),
        ("harness", "just seed"),
    ],
)
def test_a_pages_commands_run(page, printed, project, capsys):
    laptop = project / "laptop.db"
    with awm.Memory(laptop) as other, awm.Memory() as memory:
        other.write("Queue", "Jobs run on RabbitMQ.")
        note = memory.write("Currency", "Amounts are integer cents: see `just seed`.", memory_class="canonical")
    examples = {"ID": note.id, "postgresql://db.example/awm": str(laptop)}

    for words in commands(blocks(f"docs/{page}.md", "sh")[-1 if page == "harness" else 0]):
        assert cli.main([examples.get(word, word) for word in words]) == 0, (words, capsys.readouterr().err)

    assert printed in capsys.readouterr().out


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with keyword_store(tmp_path_factory.mktemp("team") / "memory.db", coordination=True) as store, serving(store) as up:
        yield up


def test_the_remote_example_runs(team, monkeypatch):
    monkeypatch.setenv("AWM_API_KEY", team.key("billing"))
    [code] = blocks("docs/remote.md", "python")

    exec(re.sub(r"https://[\w.]+", team.url, code), {})

    assert team.store.scoped("billing").search("75 MB")


@pytest.fixture
def curl(team, tmp_path):
    """Runs a script against the test's server, and gives the replies."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")

    def run(script):
        script, count = re.subn(r"(?:localhost|127\.0\.0\.1):8400", team.url, script)
        assert count
        keyed = f'curl() {{ command curl -H "X-API-Key: {ADMIN}" --fail "$@" && echo; }}\n{script}'
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        printed = subprocess.check_output(["sh", "-ec", keyed], env=environment, text=True)
        return [json.loads(line) for line in printed.splitlines()]

    return run


def test_the_http_example_runs(curl):
    written, recalled = curl(re.sub(r"^awm serve.*", "", blocks("docs/http.md", "sh")[0]))

    assert written["engram"]["content"] == "Uploads are capped at 20 MB."
    assert "results" in recalled


def test_the_hives_example_runs(curl):
    before, after = blocks("docs/hive.md", "sh")[1].split("TOKEN=awms_...")
    _, given = curl(before)

    post = before.splitlines()[0]
    curl(f"{post}\nTOKEN={given['sessionToken']}" + after.replace("/ID/", f"/{given['assignment']['id']}/"))

    assert "completed" in str(curl(f"curl -s localhost:8400/assignment/{given['assignment']['id']}"))


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings)}

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*\.md)#?([\w-]*)\)", page.read_text())
    ]
    broken = [
        (page.name, target, anchor)
        for page, target, anchor in links
        if not (page.parent / target).exists() or anchor not in anchors(page.parent / target)
    ]
    assert broken == []
    assert {page.name for page in PAGES[1:]} <= {Path(target).name for page, target, _ in links if page == PAGES[0]}


def test_every_setting_and_verb_is_documented():
    text = "\n".join(page.read_text() for page in PAGES)
    source = "\n".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    verbs = [name for name in vars(awm.Memory) if not name.startswith("_") and name != "close"]

    assert [name for name in set(re.findall(r'"((?:AWM|MWA)_[A-Z_]*[A-Z])"', source)) if name not in text] == []
    assert [name for name in verbs if not re.search(rf"[`.]{name}\b", text)] == []


def test_every_public_name_can_be_imported():
    assert all(getattr(awm, name).__name__ == name for name in awm.__all__)
