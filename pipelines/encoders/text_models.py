"""A text model as sentence-transformers loads it, with whatever pooling and layers it declares."""

from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling
from torch import Tensor, nn

from pipelines.encoders.loading import load_transformer, loading
from pipelines.encoders.tokens import Tokenizer, pad
from pipelines.runtime.graphs import Built, agree
from store import ReelfuseError

# For a model that states no limit, such as T5, whose cost would otherwise grow with the square of a text.
DEFAULT_WINDOW = 512
MAX_WINDOW = 8192
PROBES = [
    "A Quiet harbour town wakes to Café 42, and a stranger's ship.",
    "Rain.",
    "Two rivals cross the desert.",
]


class SentenceVectors(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Both are [rows, tokens]. Returns [rows, width]."""
        features = self.model({"input_ids": input_ids, "attention_mask": attention_mask})
        return features["sentence_embedding"][:, : self.model.truncate_dim]


def build(folder: Path, name: str, pooling: str | None) -> Built:
    with loading(name, "a text"), torch.no_grad():
        model = SentenceTransformer(
            str(folder), device="cpu", local_files_only=True, model_kwargs={"dtype": torch.float32}
        ).eval()
        transformer = model[0].auto_model
        load_transformer(type(transformer), transformer.name_or_path)
        if pooling or not (folder / "modules.json").exists():
            for position, module in enumerate(model):
                if isinstance(module, Pooling):
                    model[position] = Pooling(module.embedding_dimension, pooling or "mean")

        tokenizer = model.tokenizer
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        stated = model.max_seq_length or DEFAULT_WINDOW
        recipe = {
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "pad_id": tokenizer.pad_token_id,
            "unknown_id": tokenizer.unk_token_id,
            "window": min(stated, MAX_WINDOW) if stated < 10**8 else DEFAULT_WINDOW,
            "prompt": model.prompts.get(model.default_prompt_name) or "",
            "unit_length": isinstance(model[-1], Normalize),
        }
        *short, long = (pieces[0] for pieces in Tokenizer(recipe).pieces([*PROBES, " ".join(PROBES * 7)]))
        examples = [pad(rows, tokenizer.pad_token_id) for rows in (short[:2], short, [long])]

        vectors = SentenceVectors(model).eval()
        ours = vectors(*map(torch.tensor, examples[1])).numpy()
        if not agree(ours, model.encode(PROBES, batch_size=1, show_progress_bar=False)):
            raise ReelfuseError(
                f"'{name}' prepares its texts in a way that encoder `text` does not reproduce."
            )
    return Built(vectors, recipe, examples, free_axes=2)
