"""The contracts of encoders. An encoder's fields are its settings in the project file."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from pipelines.encoders.weights import Weights, resolve
from pipelines.media.files import local_path
from pipelines.media.hashes import hash_path
from pipelines.runtime.session import Item, Results, Session
from store import ReelfuseError, Store, states
from store.states import State

Takes = Literal["text", "files", "values", "keys", "vectors", "inputs"]
"""Of a row: its columns' text, the file in one, their values as JSON, a key such as its id, its vector in
another embedding, or its `Inputs` in several."""
Rows = Callable[[], Iterator[Any]]
"""The train rows' inputs, from the start at each call."""

BATCH_ROWS = 4096
BATCH_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Context:
    """What an encoder may look at, besides the items that it is given."""

    folder: Path
    store: Store
    pins: MutableMapping[str, str]
    inputs: Path
    """A table with every row's `id`, `value` and `hash`."""
    state: Path | None = None

    def file(self, setting: str) -> tuple[Path, str]:
        """A file or folder that a setting names, and its hash."""
        path = local_path(self.folder, setting)
        if found := hash_path(path):
            return path, found
        raise ReelfuseError(f"There is no file {path}. A path starts from the project's folder.")


class Encoder(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    implementation: ClassVar[int] = 1
    """Raised with any change to the code that changes the vectors, so that they are made again."""
    locations: ClassVar[tuple[str, ...]] = ()
    """Settings that say where something is. Its content is what counts, so moving it changes nothing."""

    @property
    @abstractmethod
    def takes(self) -> Takes: ...

    @property
    def title(self) -> str:
        return self.name

    @property
    def paths(self) -> list[str]:
        """The user's files and folders that it may read."""
        return [path for setting in self.locations if (path := getattr(self, setting))]

    @property
    def reads(self) -> list[str]:
        """Each embedding or `dataset.column` that it reads besides its own input."""
        return []

    @property
    def then(self) -> "Fitted | None":
        """A second stage. The first one's vectors are kept, so fitting it again decodes nothing."""
        return None

    def identity(self, context: Context) -> dict[str, Any]:
        """All that a vector depends on besides its input. Its hash is the encoder's fingerprint."""
        settings = self.model_dump(mode="json", exclude=set(self.locations), exclude_defaults=True)
        return {
            "encoder": self.name,
            "implementation": self.implementation,
            "fidelity": "faithful",
            **settings,
        }

    def differences(self, context: Context, recorded: dict[str, Any]) -> list[str]:
        """In what it is no longer the encoder that had this identity."""
        return [key for key, value in self.identity(context).items() if recorded.get(key) != value]

    @abstractmethod
    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        """The ways to run on this machine, from the fastest to the float32 reference."""


class Pretrained(Encoder):
    """A network from the Hugging Face hub, torchvision or a folder."""

    locations = ("model",)

    model: str = Field(min_length=1)
    revision: str | None = None
    sequence: bool = False

    @property
    def title(self) -> str:
        return self.model

    def weights(self, context: Context) -> Weights:
        return resolve(self.model, self.revision, context.folder, context.pins)

    def identity(self, context: Context) -> dict[str, Any]:
        weights = self.weights(context)
        return super().identity(context) | {"model": weights.name, "revision": weights.revision}


class Stateful(Encoder):
    """Learns from the train rows. What it learnt is stored, and is part of its fingerprint."""

    @abstractmethod
    def encode(self, state: State, items: Iterable[Item]) -> Results: ...

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        assert context.state
        return [Session(partial(self.encode, states.read(context.state)), zero_is_sound=True)]


class Fitted(Stateful):
    @abstractmethod
    def fit(self, train: Rows) -> State:
        """NumPy arrays, and whatever JSON can hold. The same rows must give the same state."""


def text_batches(items: Iterable[Item], scale: int = 1) -> Iterator[list[Item]]:
    remaining = iter(items)
    while True:
        batch, characters = [], 0
        for item in islice(remaining, scale * BATCH_ROWS):
            batch.append(item)
            characters += len(item.value)
            if characters >= scale * BATCH_CHARACTERS:
                break
        if not batch:
            return
        yield batch
