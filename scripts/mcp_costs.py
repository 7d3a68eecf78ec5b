"""Measures the handshake of `awm mcp` against a bare Python start, and on Linux a relay's memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from compileall import compile_dir
from pathlib import Path

import awm
from awm.client import server

RUNS = 30
COMMAND = [str(Path(sys.executable).with_name("awm")), "mcp"]


def ask(relay: subprocess.Popen[bytes], method: str, **params: object) -> None:
    relay.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
    relay.stdin.flush()
    if "result" not in (reply := json.loads(relay.stdout.readline())) or reply["result"].get("isError"):
        raise SystemExit(reply)


def bare(environ: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], env=environ, check=True)
    return time.perf_counter() - began


def start(environ: dict[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(COMMAND, env=environ, cwd=environ["HOME"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def handshake(environ: dict[str, str]) -> float:
    began = time.perf_counter()
    with start(environ) as relay:
        ask(relay, "initialize", protocolVersion="2025-11-25")
        ask(relay, "tools/list")
        return time.perf_counter() - began


def peak_megabytes(environ: dict[str, str]) -> float:
    with start(environ) as relay:
        ask(relay, "tools/call", name="memory_recall", arguments={"query": "anything"})
        return int(Path(f"/proc/{relay.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    compile_dir(Path(awm.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as home:
        environ = {"PATH": os.environ["PATH"], "HOME": home, "AWM_HOME": f"{home}/awm", "AWM_EMBED_MODEL": "none"}
        try:
            if sys.platform == "linux":
                print(f"a relay's peak memory: {peak_megabytes(environ):.1f} MB")
            pairs = [(bare(environ), handshake(environ)) for _ in range(RUNS)]
        finally:
            server.stop(environ)
    python, relay = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    print(f"bare Python: {python:.0f} ms, handshake: {relay:.0f} ms, ratio: {relay / python:.1f}")


if __name__ == "__main__":
    main()
