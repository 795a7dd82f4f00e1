"""The end-to-end models as plain PyTorch: a DataLoader that decodes and pads, and float32."""

import re
import time

import torch
from PIL import Image
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn
from torch.utils.data import DataLoader
from torchvision import transforms

from fusion.layers.pictures import ALEXNET, INCEPTION, scaled


class Items(torch.utils.data.Dataset):
    def __init__(self, cells, y, read):
        self.cells, self.y, self.read = cells, torch.tensor(y, dtype=torch.float32), read

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, row):
        return self.read(self.cells[row]), self.y[row]


def words(table):
    """`table` has each word's vector or id."""
    return lambda text: torch.stack(
        [table[word] for word in re.findall(r"\w+", text.lower()) if word in table]
    )


def pictures(width, height):
    prepare = transforms.Compose([transforms.Resize((height, width)), transforms.ToTensor()])
    return lambda path: prepare(Image.open(path).convert("RGB"))


def collate(batch):
    x, y = zip(*batch, strict=True)
    return rnn.pad_sequence(x, batch_first=True), torch.tensor(list(map(len, x))), torch.stack(y)


class Recurrent(nn.Module):
    """With `attention`, bidirectional, and so packed."""

    def __init__(self, entry, width, units, attention):
        super().__init__()
        self.entry, self.attention = entry, attention
        self.lstm = nn.LSTM(width, units, batch_first=True, bidirectional=attention)
        self.score = nn.Sequential(nn.Linear(2 * units, units), nn.Tanh(), nn.Linear(units, 1))

    def forward(self, x, lengths):
        x, mask = self.entry(x), torch.arange(x.shape[1])[:, None] < lengths[:, None, None]
        if not self.attention:
            return (self.lstm(x)[0] * mask).sum(1) / lengths[:, None]
        x = x + 0.15 * torch.randn_like(x) if self.training else x
        h = rnn.pad_packed_sequence(self.lstm(rnn.pack_padded_sequence(x, lengths, True, False))[0], True)[0]
        return (self.score(h).masked_fill(~mask, -torch.inf).softmax(1) * h).sum(1)


class Kim(nn.Module):
    def __init__(self, entry, width):
        super().__init__()
        self.entry, self.each = entry, nn.ModuleList(nn.Conv1d(width, 100, size) for size in (3, 4, 5))

    def forward(self, x, lengths):
        x = self.entry(x).transpose(1, 2)
        return torch.cat([conv(x).relu().amax(2) for conv in self.each], 1)


def layer(given, made, size, stride=1, pool=None, activation=nn.ReLU):
    conv = nn.Conv2d(given, made, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(made), activation(), pool or nn.Identity())


def poster_cnn():
    sizes = zip((3, 16, 16, 16, 16), (5, 3, 3, 3, 3), strict=True)
    return nn.Sequential(*(layer(given, 16, size, pool=nn.MaxPool2d(2)) for given, size in sizes))


def alexnet(scale, colours=3, activation=nn.ReLU):
    c, pool = [colours, *scaled(ALEXNET, scale)], nn.MaxPool2d(3, 2, 1)
    shapes = [(11, 4, pool), (5, 1, pool), (3, 1, None), (3, 1, None), (3, 1, pool)]
    return nn.Sequential(*(layer(c[n], c[n + 1], *shape, activation) for n, shape in enumerate(shapes)))


def text_path(width, scale):
    c, layers = [width, *scaled(ALEXNET, scale)], []
    for n, size in enumerate((5, 3, 3, 3, 3)):
        layers += [nn.Conv1d(c[n], c[n + 1], size, padding=size // 2), nn.BatchNorm1d(c[n + 1]), nn.Tanh()]
        layers += [nn.MaxPool1d(2)] * (n < 2)
    return nn.Sequential(*layers, nn.AdaptiveMaxPool1d(1))


class Inception(nn.Module):
    def __init__(self, given, one, to_3, three, to_5, five, pool):
        super().__init__()
        self.width = one + three + five + pool
        branches = [
            layer(given, one, 1),
            nn.Sequential(layer(given, to_3, 1), layer(to_3, three, 3)),
            nn.Sequential(layer(given, to_5, 1), layer(to_5, five, 5)),
            nn.Sequential(nn.MaxPool2d(3, 1, 1), layer(given, pool, 1)),
        ]
        self.branches = nn.ModuleList(branches)

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1)


def googlenet(scale):
    (first, width), pool = scaled((64, 192), scale), nn.MaxPool2d(3, 2, 1)
    layers = [layer(3, first, 7, 2, pool), layer(first, first, 1), layer(first, width, 3, 1, pool)]
    for sizes in INCEPTION:
        layers.append(Inception(width, *scaled(sizes, scale)) if sizes else pool)
        width = getattr(layers[-1], "width", width)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


def indeterminacy(x):
    distance = (x - functional.avg_pool2d(x, 5, 1, 2, count_include_pad=False)).abs()
    least, most = distance.amin((2, 3), keepdim=True), distance.amax((2, 3), keepdim=True)
    return (distance - least) / (most - least + 1e-6)


class Pictures(nn.Module):
    def __init__(self, truth, doubt=None):
        super().__init__()
        self.truth, self.doubt = truth, doubt

    def forward(self, x, lengths):
        paths = [self.truth(x), *([self.doubt(indeterminacy(x.mean(1, keepdim=True)))] if self.doubt else [])]
        return torch.cat(paths, 1).flatten(1)


class TextPaths(nn.Module):
    def __init__(self, entry, width, scale):
        super().__init__()
        self.entry, self.truth, self.doubt = entry, text_path(width, scale), text_path(width, scale)

    def forward(self, x, lengths):
        x = self.entry(x).transpose(1, 2)
        return torch.cat([self.truth(x), self.doubt(indeterminacy(x.detach()[:, None])[:, 0])], 1).flatten(1)


def epochs(reader, head, train, dev, batch_size, workers):
    """Yields the seconds of each epoch, with its pass over the dev rows. `head` takes a width."""
    options = {"collate_fn": collate, "num_workers": workers, "persistent_workers": workers > 0}
    train, dev = (
        DataLoader(train, batch_size, True, drop_last=True, **options),
        DataLoader(dev, 128, **options),
    )
    head = head(reader(*next(iter(dev))[:2]).shape[1])
    model = nn.ModuleList([reader, head])
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        started = time.perf_counter()
        model.train()
        for x, lengths, y in train:
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(head(reader(x, lengths)), y).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            torch.cat([head(reader(x, lengths)) for x, lengths, _ in dev])
        yield time.perf_counter() - started
