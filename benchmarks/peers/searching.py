"""A plain PyTorch loop over GMU options, with a DataLoader: searching.py ROWS.npz OPTIONS_AS_JSON"""

import json
import sys
import time

import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class GMU(nn.Module):
    def __init__(self, text, image, labels, hidden, dropout):
        super().__init__()

        def layer(a, b):
            return nn.Sequential(nn.Linear(a, b, bias=False), nn.BatchNorm1d(b))

        self.text, self.image, self.gate = (
            layer(text, hidden),
            layer(image, hidden),
            layer(text + image, hidden),
        )
        self.maxout = nn.ModuleList([layer(hidden, 2 * hidden), layer(hidden, 2 * hidden)])
        self.dropout, self.out = nn.Dropout(dropout), nn.Linear(hidden, labels)

    def forward(self, text, image):
        z = self.gate(torch.cat([text, image], 1)).sigmoid()
        h = z * self.text(text).tanh() + (1 - z) * self.image(image).tanh()
        for layer in self.maxout:
            h = self.dropout(layer(h).unflatten(1, (2, -1)).amax(1))
        return self.out(h)


started, rows = time.perf_counter(), dict(np.load(sys.argv[1]))
train, dev = (
    [torch.tensor(rows[f"{split}_{name}"]) for name in ("text", "image", "y")] for split in ("train", "dev")
)
for i in range(2):
    mean, deviation = train[i].mean(0), train[i].std(0) + 1e-6
    train[i], dev[i] = (train[i] - mean) / deviation, (dev[i] - mean) / deviation
loader = DataLoader(TensorDataset(*train), batch_size=128, shuffle=True)
torch.manual_seed(0)
for options in json.loads(sys.argv[2]):
    model = GMU(*(one.shape[1] for one in train), options["hidden"], options["dropout"])
    optimizer = torch.optim.Adam(model.parameters(), options["learning_rate"])
    limit, spread = options["max_norm"], options["init"]
    weights = [one.weight for one in model.modules() if isinstance(one, nn.Linear)]
    for weight in weights:
        nn.init.uniform_(weight, -spread, spread)
    scores = []
    while len(scores) < 30 and (not scores or len(scores) - np.argmax(scores) <= 3):
        model.train()
        for text, image, y in loader:
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(model(text, image), y).backward()
            optimizer.step()
            with torch.no_grad():
                for weight in weights:
                    weight.renorm_(2, 0, limit)
        with torch.no_grad():
            scores.append(average_precision_score(dev[2], model.eval()(*dev[:2])))
    print(time.perf_counter() - started, max(scores), flush=True)
