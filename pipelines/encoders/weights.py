"""Where a model's weights are, and exactly which ones they are."""

import re
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipelines.media.files import local_path
from pipelines.media.hashes import hash_folder
from store import ReelfuseError

TORCHVISION = "torchvision/"
HUB_NAME = r"\w[\w.-]*(/\w[\w.-]*)?"
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


@dataclass(frozen=True)
class Weights:
    name: str
    """A hub or torchvision name; or just "folder", so that moving one changes nothing."""
    revision: str
    """A commit on the hub, the name of torchvision's weights, or the hash of a folder's files."""
    local: Path | None = None

    def folder(self) -> Path:
        """The model's files, downloaded if need be. Code and other runtimes' copies are left on the hub."""
        if self.local:
            return self.local
        import huggingface_hub as hub
        from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

        (enable_progress_bars if sys.stderr.isatty() else disable_progress_bars)()
        with _hub_errors(self.name):
            for patterns in (["*.safetensors"], ["*pytorch_model*.bin"]):
                wanted = {"allow_patterns": SMALL_FILES + patterns, "ignore_patterns": OTHER_RUNTIMES}
                folder = Path(hub.snapshot_download(self.name, revision=self.revision, **wanted))  # type: ignore[call-overload]
                if any(folder.glob(patterns[0])):
                    return folder
        raise ReelfuseError(f"The model '{self.name}' has neither safetensors nor PyTorch weights.")


def local_folder(model: str, project: Path) -> Path | None:
    path = local_path(project, model)
    return path if path.is_dir() else None


def resolve(
    model: str, revision: str | None, project: Path, root: Path, pins: MutableMapping[str, str]
) -> Weights:
    """A name's revision is looked up once and kept in `pins`, so a later upload cannot change the vectors."""
    if folder := local_folder(model, project):
        return Weights("folder", hash_folder(root, folder), folder)
    if not re.fullmatch(HUB_NAME, model):
        raise ReelfuseError(f"The model '{model}' is neither a folder nor a name on the Hugging Face hub.")
    key = f"{model}@{revision}" if revision else model
    if key not in pins:
        pins[key] = (_torchvision_weights if model.startswith(TORCHVISION) else _hub_commit)(model, revision)
    return Weights(model, pins[key])


def _hub_commit(model: str, revision: str | None) -> str:
    import huggingface_hub as hub

    # This asks the hub and, without a connection, takes what the cache has.
    with _hub_errors(model):
        return Path(hub.hf_hub_download(model, "config.json", revision=revision)).parent.name


def _torchvision_weights(model: str, revision: str | None) -> str:
    from torchvision.models import get_model_weights

    try:
        return get_model_weights(model.removeprefix(TORCHVISION))[revision or "DEFAULT"].name
    except (ValueError, KeyError) as error:
        raise ReelfuseError(f"torchvision has no such model or revision: {error}") from error


@contextmanager
def _hub_errors(model: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except (OSError, errors.HFValidationError, errors.EntryNotFoundError) as error:
        raise ReelfuseError(
            f"Could not get the model '{model}' from the Hugging Face hub, and no folder has that name. "
            "Check the spelling and the connection; a gated model needs `hf auth login`. "
            f"({type(error).__name__})"
        ) from None
