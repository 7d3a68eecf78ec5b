"""Holds conversations with the real programs, in a scratch home folder."""

import json
import subprocess
import sysconfig
import time
from pathlib import Path

from awm.client import spool
from tests.clients.mock_models import ToolCall

SCRIPTS = Path(sysconfig.get_path("scripts"))
SECONDS = 120


class Driver:
    def __init__(self, program, models, environ, project):
        self.program, self.models, self.environ, self.project = program, models, environ, project

    def run(self, *command):
        done = subprocess.run(
            [str(word) for word in command],
            env=self.environ,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def awm(self, *arguments):
        return self.run(SCRIPTS / "awm", *arguments)

    def converse(self, *arguments, calls=()):
        """The requests that the model got, once the server has learnt from them."""
        self.models.requests, self.models.script = [], list(calls)
        self.run(self.program, *arguments)
        deadline = time.monotonic() + SECONDS
        while spool.waiting(self.environ):
            assert time.monotonic() < deadline, "the spool is not applied"
            time.sleep(0.1)
        assert self.models.requests and not self.models.script
        return [json.dumps(request, ensure_ascii=False) for request in self.models.requests]


class ClaudeCode(Driver):
    name = "claude-code"
    package = "@anthropic-ai/claude-code"
    version = "2.1.358"
    binary = "@anthropic-ai/claude-code-*/claude"

    def prepare(self):
        off = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"]
        self.environ |= dict.fromkeys([*off, "DISABLE_AUTOUPDATER"], "1")
        self.environ |= {"ANTHROPIC_BASE_URL": self.models.url, "ANTHROPIC_API_KEY": "dummy"}

    def say(self, prompt, *calls):
        return self.converse("-p", prompt, "--allowedTools", "Bash", calls=calls)

    def resume(self, prompt, fork=False):
        return self.converse("-p", "--continue", *["--fork-session"] * fork, prompt)

    def subagent(self, prompt):
        return ToolCall("Agent", {"description": "Look", "prompt": prompt, "subagent_type": "general-purpose"})

    def shell(self, command):
        return ToolCall("Bash", {"command": command})

    def after_compaction(self, prompt):
        self.say(prompt)
        self.converse("-p", "--continue", "/compact")
        return self.converse("-p", "--continue", "go on")[-1]

    def install_plugin(self, marketplace):
        for folder in (marketplace, marketplace / "plugin"):
            assert "Validation passed" in self.run(self.program, "plugin", "validate", folder)
        self.run(self.program, "plugin", "marketplace", "add", marketplace)
        self.run(self.program, "plugin", "install", "awm@awm")


class Codex(Driver):
    name = "codex"
    package = "@openai/codex"
    version = "0.177.3"
    binary = "@openai/codex-*/vendor/*/bin/codex"

    def prepare(self):
        self.environ["MOCK_KEY"] = "dummy"
        config = Path(self.environ["HOME"], ".codex", "config.toml")
        config.parent.mkdir()
        config.write_text(f"""\
model = "mock"
model_provider = "mock"
model_auto_compact_token_limit = 100000
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{self.models.url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[projects.{json.dumps(str(self.project), ensure_ascii=False)}]
trust_level = "trusted"
""")

    def say(self, prompt, *calls):
        # The only hooks in this home folder are those that the test has just set up.
        return self.converse("exec", "--dangerously-bypass-hook-trust", prompt, calls=calls)

    def resume(self, prompt, fork=False):
        return self.converse("exec", "--dangerously-bypass-hook-trust", "resume", "--last", prompt)

    def subagent(self, prompt):
        return ToolCall("spawn_agent", {"message": prompt}, "multi_agent_v1")

    def shell(self, command, tokens=10):
        return ToolCall("exec_command", {"cmd": command}, tokens=tokens)

    def after_compaction(self, prompt):
        return self.say(prompt, self.shell("ls", tokens=200_000))[-1]

    def install_plugin(self, marketplace):
        self.run(self.program, "plugin", "marketplace", "add", marketplace)
        self.run(self.program, "plugin", "add", "awm@awm")
