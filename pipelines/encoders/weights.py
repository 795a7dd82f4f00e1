"""Where a model's weights are, and exactly which ones they are."""

import json
import re
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipelines.media.files import local_path
from pipelines.media.hashes import hash_path
from store import ReelfuseError
from store.errors import choices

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
        for pattern in ("*.safetensors", "*pytorch_model*.bin"):
            folder = fetch(self.name, self.revision, [*SMALL_FILES, pattern], OTHER_RUNTIMES)
            if any(folder.glob(pattern)):
                return folder
        raise ReelfuseError(f"The model '{self.name}' has neither safetensors nor PyTorch weights.")

    def config(self) -> Path | None:
        if self.name.startswith(TORCHVISION):
            return None
        return (self.local or fetch(self.name, self.revision, ["config.json"])) / "config.json"


def has_towers(config: Path | None) -> bool:
    """Whether a model is like CLIP, with texts and pictures in one space."""
    return bool(
        config
        and config.exists()
        and {"text_config", "vision_config"} <= json.loads(config.read_bytes()).keys()
    )


def local_folder(model: str, project: Path) -> Path | None:
    path = local_path(project, model)
    return path if path.is_dir() else None


def resolve(model: str, revision: str | None, project: Path, pins: MutableMapping[str, str]) -> Weights:
    """A name's revision is looked up once and kept in `pins`, so a later upload cannot change the vectors."""
    if folder := local_folder(model, project):
        return Weights("folder", str(hash_path(folder)), folder)
    if not re.fullmatch(HUB_NAME, model):
        raise ReelfuseError(f"The model '{model}' is neither a folder nor a name on the Hugging Face hub.")
    key = f"{model}@{revision}" if revision else model
    if key not in pins:
        pins[key] = (_torchvision_weights if model.startswith(TORCHVISION) else _hub_commit)(model, revision)
    return Weights(model, pins[key])


def hub_file(
    repository: str, file: str, likely: re.Pattern[str], revision: str | None, pins: MutableMapping[str, str]
) -> tuple[str, str]:
    """The pinned commit, and the name of one file: `file`, or else the only one that is `likely`."""
    import huggingface_hub as hub

    key = f"{repository}/{file}@{revision or ''}"
    if key not in pins:
        with _hub_errors(repository):
            info = hub.model_info(repository, revision=revision)
        names = [one.rfilename for one in info.siblings or []]
        found = [name for name in names if (name == file if file else likely.search(name))]
        if len(found) != 1:
            raise ReelfuseError(
                f"Name one file of '{repository}', as '{repository}/FILE'. {choices(file, names)}"
            )
        pins[key] = f"{info.sha}/{found[0]}"
    commit, _, file = pins[key].partition("/")
    return commit, file


def fetch(repository: str, commit: str, patterns: list[str], ignored: list[str] | None = None) -> Path:
    """The folder that holds these files of a repository, downloaded if need be."""
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    (enable_progress_bars if sys.stderr.isatty() else disable_progress_bars)()
    with _hub_errors(repository):
        return Path(
            hub.snapshot_download(
                repository, revision=commit, allow_patterns=patterns, ignore_patterns=ignored
            )
        )


def _hub_commit(model: str, revision: str | None) -> str:
    """That of the copy on this machine if there is one, so that nothing is asked of the hub."""
    import huggingface_hub as hub

    with _hub_errors(model):
        if not isinstance(config := hub.try_to_load_from_cache(model, "config.json", revision=revision), str):
            config = hub.hf_hub_download(model, "config.json", revision=revision)
        return Path(config).parent.name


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
            f"Could not get the model '{model}' from the Hugging Face hub, and nothing here has that name. "
            "Check the spelling and the connection; a gated model needs `hf auth login`. "
            f"({type(error).__name__})"
        ) from None
