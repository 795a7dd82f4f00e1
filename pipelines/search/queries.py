"""A text or a picture as a vector: by an embedding's own encoder, or by its model's other tower."""

from dataclasses import replace
from pathlib import Path

from fusion.scaling import dense
from pipelines.encoders.fused import features
from pipelines.encoders.image import ImageEncoder
from pipelines.encoders.text import TextEncoder
from pipelines.encoders.weights import has_towers, resolve
from pipelines.prediction.chain import Chain, Link
from pipelines.prediction.scratch import scratch_store
from pipelines.runtime.session import Array
from pipelines.search.spaces import Spaces
from store import ReelfuseError
from store.quoting import literal

Query = dict[str, str]
"""The text and the picture's path, by what an encoder `takes`. One may be empty."""
SEES_PICTURES = ("image", "pixels")
BY_DEFAULT = ("text", "word2vec", "ngrams", "image")
ID = "query"


def able(spaces: Spaces, query: Query) -> list[str]:
    firsts: dict[str, str] = {}
    for name in spaces.forms:
        encoder = spaces.project.embeddings[name].encoder
        wanted = encoder.name in BY_DEFAULT and encoder.takes not in firsts
        if wanted and (query[encoder.takes] or _other_tower(spaces, name)):
            firsts[encoder.takes] = name
    if not firsts:
        raise ReelfuseError(
            "No embedding can take this query. A text finds pictures, and a picture texts, by a model "
            'with two towers: make an embedding with model = "google/siglip2-base-patch16-224".'
        )
    return spaces.of_first_dataset(list(firsts.values()))


def encoded(spaces: Spaces, name: str, query: Query) -> Array:
    network = spaces.networks.get(name)
    names = list(network.fitted.widths) if network else [name]
    chain = Chain.of(spaces.project, spaces.store, names)
    if not network and not _cells(chain, query) and (other := _other_tower(spaces, name)):
        chain = replace(chain, record=chain.record.model_copy(update={"links": [other]}))
    if not (cells := _cells(chain, query)):
        raise ReelfuseError(
            f"'{name}' cannot take {'a text' if query['text'] else 'a picture'} as its query."
        )
    with scratch_store(chain) as scratch:
        scratch.encode(cells, [Path.cwd()])
        if not (x := scratch.inputs(names, [ID])).present.any():
            raise ReelfuseError(f"The query has no vector. {'; '.join(scratch.failures()[ID])}")
        return (features(network, x) if network else dense(x.values(name)))[0]


def _cells(chain: Chain, query: Query) -> dict[str, str]:
    able = (
        link for link in chain.record.links if link.built.takes == "text" or link.encoder in SEES_PICTURES
    )
    cells = {link.name: query[link.built.takes] for link in able}
    return {name: f"SELECT '{ID}' AS id, {literal(cell)} AS cell" for name, cell in cells.items() if cell}


def _other_tower(spaces: Spaces, name: str) -> Link | None:
    """The encoder of the other modality whose vectors are in the same space. A text's tokens are not."""
    encoder = spaces.project.embeddings[name].encoder
    if not (isinstance(encoder, ImageEncoder) or (isinstance(encoder, TextEncoder) and not encoder.sequence)):
        return None
    weights = resolve(encoder.model, encoder.revision, spaces.project.folder, spaces.manifest.pins)
    other = ImageEncoder if isinstance(encoder, TextEncoder) else TextEncoder
    settings = encoder.model_dump(include={"model", "revision"})
    return Link(name=name, encoder=other.name, settings=settings) if has_towers(weights.config()) else None
