"""TABLE MODEL OUT: posters to vectors with timm and a DataLoader, as they come."""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Posters(Dataset):
    def __init__(self, table, transform):
        with table.open(encoding="utf-8", newline="") as file:
            self.paths = [table.parent / row["poster"] for row in csv.DictReader(file)]
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.transform(Image.open(self.paths[row]).convert("RGB"))


if __name__ == "__main__":
    table, name, out = sys.argv[1:]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    loader = DataLoader(Posters(Path(table), transform), batch_size=32, num_workers=min(8, os.cpu_count()))
    with torch.inference_mode():
        np.save(out, torch.cat([model(batch.to(device)).cpu() for batch in loader]).numpy())
