"""TABLE MODEL HOW: posters to out.npy.

All but plain `torch` have the channels last, and are in half precision if $HALF is set.
"""

import csv
import os
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

BATCH = 32
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@cache
def loaded(name, tuned):
    """The transform of one picture, and the model of a batch."""
    if name.startswith("timm/"):
        import timm

        model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
        transform, forward = timm.data.create_transform(**timm.data.resolve_model_data_config(model)), model
    else:
        from transformers import AutoImageProcessor, AutoModel

        model, processor = (
            AutoModel.from_pretrained(name).vision_model,
            AutoImageProcessor.from_pretrained(name),
        )

        def transform(picture):
            return processor(picture, return_tensors="pt")["pixel_values"][0]

        def forward(batch):
            return model(batch).pooler_output

    layout = torch.channels_last if tuned else torch.contiguous_format
    model.eval().to(DEVICE, memory_format=layout)

    def run(batch):
        with torch.inference_mode(), torch.autocast(DEVICE, enabled=tuned and "HALF" in os.environ):
            return forward(batch.to(DEVICE, memory_format=layout)).float().cpu().numpy()

    return transform, run


class Posters(Dataset):
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.transform(Image.open(self.paths[row]).convert("RGB"))


def with_a_loader(name, tuned):
    transform, run = loaded(name, tuned)
    workers = min(8, os.cpu_count())
    return lambda paths: np.concatenate(
        list(map(run, DataLoader(Posters(paths, transform), BATCH, num_workers=workers)))
    )


def with_ray_data(name):
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    import ray

    class Encode:
        def __init__(self):
            from posters import loaded

            torch.set_num_threads(os.cpu_count())
            self.transform, self.run = loaded(name, True)

        def __call__(self, batch):
            pictures = [self.transform(Image.open(path).convert("RGB")) for path in batch["path"]]
            return {"row": batch["row"], "vector": self.run(torch.stack(pictures))}

    def encode(paths):
        rows = ray.data.from_items([{"row": row, "path": path} for row, path in enumerate(paths)])
        pool, gpus = ray.data.ActorPoolStrategy(size=1), int(DEVICE == "cuda")
        done = rows.map_batches(Encode, batch_size=BATCH, compute=pool, num_gpus=gpus).take_all()
        return np.array([one["vector"] for one in sorted(done, key=lambda one: one["row"])])

    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1")
    return encode


def with_pixeltable(name):
    import pixeltable as pxt
    import posters
    from udfs import picture_vectors

    posters.loaded(name, True)
    table = pxt.create_table("posters", {"row": pxt.Int, "poster": pxt.Image}, if_exists="replace")
    table.add_computed_column(vector=picture_vectors(table.poster, name=name))

    def encode(paths):
        table.insert({"row": row, "poster": path} for row, path in enumerate(paths))
        return np.array(table.order_by(table.row).select(table.vector).collect()["vector"])

    return encode


if __name__ == "__main__":
    table, name, how = sys.argv[1:]
    with Path(table).open(encoding="utf-8", newline="") as file:
        paths = [row["poster"] for row in csv.DictReader(file)]
    others = {"Ray Data": with_ray_data, "Pixeltable": with_pixeltable}
    encode = others[how](name) if how in others else with_a_loader(name, tuned="tuned" in how)
    started = time.perf_counter()
    np.save("out.npy", encode(paths))
    print(f"({len(paths) / (time.perf_counter() - started):.1f} rows/s")
