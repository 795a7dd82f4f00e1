"""Loading a pretrained model safely: none of its code runs, and none of its weights are made up."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from store import ReelfuseError

ONLY_FOR_TRAINING = ("num_batches_tracked", "masked_spec_embed")


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Quieten the libraries, and turn their many ways to reject a model into one message."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except ReelfuseError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ReelfuseError(f"Could not load '{name}' as {kind} model: {cause}") from error


def load_transformer(loader: Any, folder: Path | str) -> tuple[Any, bool]:
    """The float32 model, and whether its pooler was trained. transformers fills gaps with random weights."""
    import torch

    model, report = loader.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, local_files_only=True, output_loading_info=True
    )
    missing = sorted(key for key in report["missing_keys"] if not key.endswith(ONLY_FOR_TRAINING))
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise ReelfuseError(
            f"The weights in {folder} lack {len(needed)} of the model's tensors, such as {needed[0]}."
        )
    return model.eval(), not missing
