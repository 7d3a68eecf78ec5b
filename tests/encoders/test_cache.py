import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

from awm.encoders.cache import compiled, current_card, entry_path, local_folder
from awm.encoders.runtime import load_cross_encoder
from awm.errors import ModelError

TINY = "cross-encoder/ms-marco-TinyBERT-L2-v2"
PAIR = ("Which port does the API use?", "The API listens on port 8080.")


class FailingHub(HTTPServer):
    status = 500
    requests = 0


class Refusal(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_error(self.server.status)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with FailingHub(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.shutdown()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def score(model, cache):
    return load_cross_encoder(str(model), cache).score([PAIR])[0, 0]


def is_compiled(model, cache):
    return current_card(model, entry_path(model, cache)) is not None


def test_a_compiled_model_loads_without_the_hub_or_the_compiler(shared_cache, request):
    compiled(TINY, shared_cache)
    hub = request.getfixturevalue("hub")
    script = f"""
import pathlib, sys
from awm.encoders.runtime import load_cross_encoder
load_cross_encoder({TINY!r}, pathlib.Path(sys.argv[1]))
print([name for name in ("onnx", "huggingface_hub", "safetensors") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script, shared_cache], text=True).strip() == "[]"
    assert hub.requests == 0


def test_racing_loads_share_one_compilation_and_leave_stdout_alone(tiny_folder, cache, capfd):
    assert not is_compiled(str(tiny_folder), cache)
    with ThreadPoolExecutor(3) as pool:
        identities = set(pool.map(lambda _: compiled(str(tiny_folder), cache)[0].stat().st_ino, range(3)))
    assert len(identities) == 1
    assert is_compiled(str(tiny_folder), cache)
    assert [path for path in cache.iterdir() if path.is_dir()] == [entry_path(str(tiny_folder), cache)]
    assert capfd.readouterr().out == ""


def test_a_damaged_entry_and_changed_weights_are_compiled_again(tiny_folder, cache):
    before = score(tiny_folder, cache)
    for name in ("model.weights", "card.json"):
        with (entry_path(str(tiny_folder), cache) / name).open("r+b") as file:
            file.write(bytes(64))
        assert not is_compiled(str(tiny_folder), cache), name
        assert score(tiny_folder, cache) == before, name

    weights = load_file(tiny_folder / "model.safetensors")
    weights["classifier.bias"] = weights["classifier.bias"] + 1
    save_file(weights, tiny_folder / "model.safetensors")
    assert score(tiny_folder, cache) == pytest.approx(before + 1, abs=1e-4)


def test_an_earlier_download_serves_while_the_hub_is_down(tiny_download, hub, cache):
    assert score(TINY, cache) > 0


@pytest.mark.parametrize(("status", "message"), [(503, "Cannot download .*HF_ENDPOINT"), (404, "has no model")])
def test_a_failing_hub_is_named_and_not_retried(hub, cache, status, message):
    hub.status = status
    with pytest.raises(ModelError, match=message):
        compiled("example/missing", cache)
    assert hub.requests == 1
    assert not any(path.is_dir() for path in cache.iterdir())


def test_a_dead_hub_is_named(hub, cache):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ModelError, match="Cannot download example/missing"):
        compiled("example/missing", cache)


def test_a_missing_folder_is_named(tmp_path, cache):
    with pytest.raises(ModelError, match=r"has no config\.json"):
        compiled(str(tmp_path / "missing"), cache)


def test_an_unsupported_architecture_is_named(tiny_folder, cache):
    (tiny_folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(ModelError, match=r"unsupported architecture \(gpt2"):
        compiled(str(tiny_folder), cache)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_damaged_source_files_are_refused(tiny_folder, cache, name):
    (tiny_folder / name).write_text("not a model")
    with pytest.raises(ModelError, match="Replace"):
        compiled(str(tiny_folder), cache)


def test_an_unwritable_cache_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelError, match="writable"):
        compiled(TINY, tmp_path / "file" / "cache")


def test_a_folder_cannot_stand_in_for_a_hub_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(TINY).mkdir(parents=True)
    assert local_folder(TINY) is None
    assert local_folder(f"./{TINY}") == (tmp_path / TINY).resolve()


def test_telemetry_is_switched_off_before_the_runtime_loads(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    program = """
import os, sys
def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
        sys.exit()
sys.addaudithook(stop)
import awm.encoders.runtime
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
