"""Fetches from the Hugging Face hub just those files of a model that the compiler reads."""

import json
import sys
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled

from awm.encoders.compiler.source import ONNX_FILES, SAFETENSORS_FILE, SETTINGS_FILES, choose_weights
from awm.errors import ModelError

LISTING_TIMEOUT_SECONDS = 8

_REFUSED = (401, 403, 404)


def download(model: str) -> Path:
    """The model's folder in the hub's own cache. If the hub is out of reach, an earlier download serves."""
    try:
        return _fetch(model)
    except HFValidationError as error:
        raise ModelError(f"{model} is not a valid name on the hub: {error} Check its spelling.") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, OfflineModeIsEnabled, OSError, ValueError) as error:
        if folder := _downloaded_before(model):
            return folder
        raise ModelError(_explain(model, error)) from error


def _fetch(model: str) -> Path:
    # Unlike a download, the listing is not retried, so a dead hub is noticed at once.
    listing = HfApi().model_info(model, timeout=LISTING_TIMEOUT_SECONDS)
    files = {sibling.rfilename for sibling in listing.siblings or []}
    if "config.json" not in files:
        raise ModelError(f"{model} has no config.json on the hub. Choose a sentence-transformers model.")
    config = Path(hf_hub_download(model, "config.json"))
    weights = choose_weights(model, json.loads(config.read_bytes()), files)
    if not (config.parent / weights).exists():
        print(f"Downloading {model} (needed only once)", file=sys.stderr)
    # The weights come last, so that a folder which has them is complete.
    for name in (*SETTINGS_FILES, weights):
        if name in files and not (config.parent / name).exists():
            hf_hub_download(model, name)
    return config.parent


def _downloaded_before(model: str) -> Path | None:
    config = try_to_load_from_cache(model, "config.json")
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if any((folder / name).is_file() for name in (SAFETENSORS_FILE, *ONNX_FILES)) else None


def _explain(model: str, error: Exception) -> str:
    if isinstance(error, HfHubHTTPError) and error.response.status_code in _REFUSED:
        return (
            f"The hub has no model {model}, or refuses it (HTTP {error.response.status_code}). "
            f"Check its spelling, set HF_TOKEN if it is private, or write ./{model} if you mean a folder."
        )
    cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return (
        f"Cannot download {model}: {cause}. Check the network, HF_ENDPOINT, HF_HUB_OFFLINE and that HF_HOME is "
        "writable, or name a folder that holds the model."
    )
