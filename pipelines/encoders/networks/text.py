"""A text model with whatever pooling and layers it declares, or the text tower of a CLIP-style model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pipelines.encoders.networks.loading import load_transformer, loading
from pipelines.encoders.tokenizer import Tokenizer
from pipelines.encoders.weights import has_towers
from pipelines.runtime.graphs import Built, agree
from pipelines.runtime.session import Array
from store import ReelfuseError

# For a model that states no limit, such as T5, whose cost would otherwise grow with the square of a text.
DEFAULT_WINDOW = 512
MAX_WINDOW = 8192
PROBES = [
    "A Quiet harbour town wakes to Café 42, and a stranger's ship.",
    "Rain.",
    "Two rivals cross the desert.",
]


class Loaded(NamedTuple):
    module: nn.Module
    tokenizer: Any
    recipe: dict[str, Any]
    reference: Callable[[list[str]], Array]
    """The library's own way from texts to pooled vectors, which ours is checked against."""


class SentenceVectors(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.sequence = model, False

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Both are [rows, tokens]. Returns [rows, width], or [rows, tokens, width]."""
        features = self.model({"input_ids": input_ids, "attention_mask": attention_mask})
        if self.sequence:
            return features["token_embeddings"]
        return features["sentence_embedding"][:, : self.model.truncate_dim]


class TextTower(nn.Module):
    """Its vectors are in the same space as those of encoder `image` with the same model."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.sequence = model, False

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        output = self.model.get_text_features(input_ids=input_ids, attention_mask=attention_mask)
        return output.last_hidden_state if self.sequence else output.pooler_output


def build(folder: Path, name: str, pooling: str | None, sequence: bool) -> Built:
    with loading(name, "a text"), torch.no_grad():
        towers = has_towers(folder / "config.json")
        if towers and pooling:
            raise ReelfuseError(f"'{name}' pools its texts into the space of its pictures. Remove `pooling`.")
        module, theirs, recipe, reference = _tower(folder) if towers else _sentences(folder, pooling)
        recipe |= {
            "tokenizer": theirs.backend_tokenizer.to_str(),
            "pad_id": theirs.pad_token_id,
            "unknown_id": theirs.unk_token_id,
        }
        tokenizer = Tokenizer(recipe)
        *short, long = (pieces[0] for pieces in tokenizer.pieces([*PROBES, " ".join(PROBES * 7)]))
        examples = [tokenizer.pad(rows) for rows in (short[:2], short, [long])]
        if not agree(module.eval()(*map(torch.tensor, examples[1])).numpy(), reference(PROBES)):
            raise ReelfuseError(
                f"'{name}' prepares its texts in a way that encoder `text` does not reproduce."
            )
    module.sequence = sequence  # type: ignore[assignment]
    return Built(module, recipe, examples, free_axes=1 if tokenizer.fixed_length else 2)


def _sentences(folder: Path, pooling: str | None) -> Loaded:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling

    model = SentenceTransformer(
        str(folder), device="cpu", local_files_only=True, model_kwargs={"dtype": torch.float32}
    ).eval()
    transformer = model[0].auto_model
    load_transformer(type(transformer), transformer.name_or_path)
    if pooling or not (folder / "modules.json").exists():
        for position, module in enumerate(model):
            if isinstance(module, Pooling):
                model[position] = Pooling(module.embedding_dimension, pooling or "mean")

    if model.tokenizer.pad_token is None:
        model.tokenizer.pad_token = model.tokenizer.eos_token
    stated = model.max_seq_length or DEFAULT_WINDOW
    recipe = {
        "window": min(stated, MAX_WINDOW) if stated < 10**8 else DEFAULT_WINDOW,
        "prompt": model.prompts.get(model.default_prompt_name) or "",
        "unit_length": isinstance(model[-1], Normalize),
    }
    return Loaded(
        SentenceVectors(model),
        model.tokenizer,
        recipe,
        lambda texts: model.encode(texts, batch_size=1, show_progress_bar=False),
    )


def _tower(folder: Path) -> Loaded:
    from transformers import AutoModel, AutoTokenizer

    model, _ = load_transformer(AutoModel, folder)
    model.vision_model = None
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    window = model.config.text_config.max_position_embeddings
    # SigLIP was trained on lower-case texts, padded to its window, and reads the padding too.
    siglip = model.config.model_type.startswith("siglip")
    recipe = {"window": window, "prompt": "", "unit_length": False, "lowercase": siglip, "fills": siglip}

    def reference(texts: list[str]) -> Array:
        texts = [text.lower() for text in texts] if siglip else texts
        padding = {"padding": "max_length", "max_length": window, "return_attention_mask": not siglip}
        return model.get_text_features(
            **tokenizer(texts, return_tensors="pt", **padding)
        ).pooler_output.numpy()

    return Loaded(TextTower(model), tokenizer, recipe, reference)
