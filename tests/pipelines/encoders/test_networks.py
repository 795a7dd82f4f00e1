"""Each encoder's stored vectors, against what the model's own library computes in float32."""

import csv
import io
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

from pipelines.demo import films
from pipelines.encoders import tokenizer, weights
from pipelines.runtime import engines, graphs
from pipelines.runtime.fidelity import cosines
from pipelines.runtime.replicas import TorchEngine
from store import ReelfuseError
from tests.projects import MINILM, RESNET, embedding

BERT = "google-bert/bert-base-uncased"
full = pytest.mark.full


def items(folder, rows, size=(200, 280)):
    chance = random.Random(1)
    plots = [films.plot(chance, list(films.GENRES)[: n % 5]) + f" Ça, n°{n}!" for n in range(rows)]
    for n in range(rows):
        films.poster(chance, "Title", ["Crime", "Horror"]).resize(size).save(folder.path / f"{n}.jpg")
    text = io.StringIO()
    csv.writer(text).writerows(
        [("id", "text", "image"), *((n, plot, f"{n}.jpg") for n, plot in enumerate(plots))]
    )
    folder.write("items.csv", text.getvalue())
    return plots, [Image.open(io.BytesIO((folder.path / f"{n}.jpg").read_bytes())) for n in range(rows)]


def encoded(folder, encoder, model, extra=""):
    folder.table(None, embedding("vec", encoder, encoder, model, extra)).build()
    return folder.store.matrix("vec")


def hub_folder(name):
    return weights.resolve(name, None, Path("/nowhere"), {}).folder()


def assert_faithful(ours, theirs):
    theirs = np.asarray(theirs)
    assert cosines(ours, theirs).mean() >= 0.999
    assert cosines(ours, theirs).min() >= 0.99
    assert np.allclose(np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1), rtol=0.1)


@torch.no_grad()
def timm_features(name, pictures):
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model(torch.stack([transform(picture) for picture in pictures]))


@pytest.mark.parametrize(
    "model",
    [
        MINILM,
        *(
            pytest.param(name, marks=full)
            for name in [
                "sentence-transformers/all-mpnet-base-v2",
                "FacebookAI/roberta-base",
                "google-t5/t5-small",
            ]
        ),
    ],
)
def test_text_agrees_with_sentence_transformers(folder, model):
    plots, _ = items(folder, 120)
    assert_faithful(encoded(folder, "text", model), SentenceTransformer(model, device="cpu").encode(plots))


@pytest.mark.parametrize(
    ("model", "pooling"),
    [(BERT, "mean"), (MINILM, "cls"), pytest.param("distilbert/distilgpt2", "mean", marks=full)],
)
@torch.no_grad()
def test_text_is_mean_pooled_by_default_and_takes_the_first_token_on_request(folder, model, pooling):
    plots, _ = items(folder, 6)
    theirs, network = (
        transformers.AutoTokenizer.from_pretrained(model),
        transformers.AutoModel.from_pretrained(model),
    )
    states = [network(**theirs(plot, return_tensors="pt")).last_hidden_state[0] for plot in plots]
    theirs = np.stack([one.mean(0) if pooling == "mean" else one[0] for one in states])
    ours = encoded(folder, "text", model, 'pooling = "cls"' if pooling == "cls" else "")
    assert cosines(ours, theirs).min() > 0.99999


@torch.no_grad()
def test_a_token_sequence_is_the_last_layer_and_goes_on_past_the_window(folder):
    texts = ["Rain falls.", "A robot pilots a starship to Mars.", "rain " * 254 + "Rain falls."]
    folder.write("items.csv", "id,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)))
    short, longer, long = encoded(folder, "text", MINILM, "sequence = true")
    words, network = (
        transformers.AutoTokenizer.from_pretrained(MINILM),
        transformers.AutoModel.from_pretrained(MINILM),
    )
    for ours, text in zip((short, longer), texts, strict=False):
        assert np.allclose(ours, network(**words(text, return_tensors="pt")).last_hidden_state[0], atol=1e-4)
    assert len(long) == 256 + len(short)
    assert np.allclose(long[256:], short, atol=1e-4)


def tiny_clip(path):
    """CLIP's architecture with random weights, since no pretrained CLIP is to be had everywhere."""
    letters = [chr(code) for code in range(33, 256)]
    vocabulary = [*letters, *(f"{one}</w>" for one in letters), "<|startoftext|>", "<|endoftext|>"]
    words = transformers.CLIPTokenizer({word: n for n, word in enumerate(vocabulary)}, merges=[])
    size = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {
        "vocab_size": len(vocabulary),
        "max_position_embeddings": 256,
        "eos_token_id": len(vocabulary) - 1,
    }
    torch.manual_seed(0)
    config = transformers.CLIPConfig(text_config=size | text, vision_config=size, projection_dim=16)
    for part in (transformers.CLIPModel(config), words, transformers.CLIPImageProcessor()):
        part.save_pretrained(path)
    return str(path)


@pytest.mark.parametrize("model", ["clip", pytest.param("google/siglip2-base-patch16-224", marks=full)])
@torch.no_grad()
def test_the_two_towers_of_a_model_share_its_space(folder, tmp_path, model):
    plots, pictures = items(folder, 4)
    padding = {"padding": True} if model == "clip" else {"padding": "max_length", "max_length": 64}
    model = tiny_clip(tmp_path / "clip") if model == "clip" else model
    inputs = transformers.AutoTokenizer.from_pretrained(model)(
        [p.lower() for p in plots], return_tensors="pt", **padding
    )
    pixels = transformers.AutoImageProcessor.from_pretrained(model)(pictures, return_tensors="pt")
    theirs = transformers.AutoModel.from_pretrained(model)(input_ids=inputs["input_ids"], **pixels)
    assert cosines(encoded(folder, "text", model), theirs.text_embeds.numpy()).min() > 0.9999
    assert cosines(encoded(folder, "image", model), theirs.image_embeds.numpy()).min() > 0.999


def test_a_text_longer_than_the_window_is_read_to_its_end(folder):
    start, end = "rain " * 254, "a robot pilots a starship " * 10
    folder.write("items.csv", f"id,text\n1,{start}{end}\n2,{start}\n3,{end}\n")
    whole, first, second = encoded(folder, "text", MINILM)
    pooled = 256 * first + (len(SentenceTransformer(MINILM).tokenizer(end)["input_ids"])) * second
    assert np.allclose(whole, pooled / np.linalg.norm(pooled), atol=1e-4)


@given(st.lists(st.integers(1, 600), max_size=200))
def test_batches_hold_each_row_once_with_no_padding_and_within_the_limit_on_tokens(lengths):
    found = list(tokenizer.batches(lengths, 512))
    assert sorted(row for batch in found for row in batch) == list(range(len(lengths)))
    for sizes in ([lengths[row] for row in batch] for batch in found):
        assert len(sizes) == 1 or len(sizes) * max(sizes) <= 512
        assert min(sizes) == max(sizes)


@pytest.mark.parametrize(
    ("model", "rows", "size", "width"),
    [
        (RESNET, 120, (200, 280), 512),
        pytest.param(RESNET, 100, (1001, 1403), 512, marks=full),
        pytest.param("timm/resnet50.a1_in1k", 100, (300, 200), 2048, marks=full),
        pytest.param("timm/vgg16.tv_in1k", 4, (200, 280), 4096, marks=full),
    ],
)
def test_image_agrees_with_timm(folder, model, rows, size, width):
    _, pictures = items(folder, rows, size)
    ours = encoded(folder, "image", model)
    assert ours.shape == (rows, width)
    assert_faithful(ours, timm_features(model, pictures))


@pytest.mark.parametrize(
    ("model", "features"),
    [
        ("facebook/dinov2-small", lambda out: out.pooler_output),
        pytest.param("microsoft/resnet-50", lambda out: out.pooler_output.flatten(1), marks=full),
        # This checkpoint has no pooler, and transformers gives it a random one.
        pytest.param("google/vit-base-patch16-224", lambda out: out.last_hidden_state[:, 0], marks=full),
        pytest.param("google/siglip2-base-patch16-224", lambda out: out.pooler_output, marks=full),
    ],
)
@torch.no_grad()
def test_image_agrees_with_transformers(folder, model, features):
    _, pictures = items(folder, 4)
    inputs = transformers.AutoImageProcessor.from_pretrained(model)(pictures, return_tensors="pt")
    network = transformers.AutoModel.from_pretrained(model)
    assert_faithful(
        encoded(folder, "image", model), features(getattr(network, "vision_model", network)(**inputs))
    )


@pytest.mark.parametrize("model", ["torchvision/resnet18", "weights"])
@torch.no_grad()
def test_image_agrees_with_torchvision_by_name_and_from_a_folder(folder, model, monkeypatch):
    """torchvision's download is stood in for by timm's ResNet-18, which has the same layers, in its cache."""
    published = torchvision.models.ResNet18_Weights.DEFAULT
    state = load_file(hub_folder(RESNET) / "model.safetensors")
    monkeypatch.setenv("TORCH_HOME", str(folder.path))
    for place in ("hub/checkpoints", "weights"):
        torch.save(state, folder.write(f"{place}/{published.url.rpartition('/')[2]}", b""))
    network = torchvision.models.resnet18(weights=published).eval()
    network.fc = torch.nn.Identity()
    _, pictures = items(folder, 4)
    assert_faithful(
        encoded(folder, "image", model), network(torch.stack([*map(published.transforms(), pictures)]))
    )


def test_a_model_folder_is_known_by_its_content(folder):
    items(folder, 3)
    shutil.copytree(hub_folder(RESNET), folder.path / "mine")
    before = encoded(folder, "image", "mine")
    (folder.path / "mine").rename(folder.path / "moved")
    assert folder.table(None, embedding("vec", "image", "image", "moved")).build()["vec"]["rows_encoded"] == 0

    state = load_file(hub_folder(RESNET) / "model.safetensors")
    save_file({**state, "conv1.weight": -state["conv1.weight"]}, folder.path / "moved/model.safetensors")
    assert folder.states()["vec"].why == "moved changed"
    assert cosines(encoded(folder, "image", "moved"), before).max() < 0.99


def test_missing_weights_are_an_error_and_never_random(folder):
    items(folder, 3)
    shutil.copytree(hub_folder(MINILM), folder.path / "mine")
    state = load_file(hub_folder(MINILM) / "model.safetensors")
    save_file(
        {key: value for key, value in state.items() if "layer.3." not in key},
        folder.path / "mine/model.safetensors",
    )
    with pytest.raises(ReelfuseError, match="lack 16 of the model's tensors"):
        encoded(folder, "text", "mine")


@pytest.mark.parametrize(
    ("encoder", "model", "message"),
    [
        ("text", "./no/folder", "neither a folder nor"),
        ("text", RESNET, "as a text model"),
        ("image", MINILM, "as an image model"),
        ("image", "torchvision/resnet5", "no such model"),
    ],
)
def test_a_wrong_model_is_explained(folder, encoder, model, message):
    items(folder, 2)
    with pytest.raises(ReelfuseError, match=message):
        encoded(folder, encoder, model)


@pytest.mark.parametrize("encoder", ["text", pytest.param("image", marks=full)])
def test_torch_with_a_gpus_large_batches_gives_the_same_vectors(folder, encoder, monkeypatch):
    """On a GPU if there is one. Otherwise the GPU's code runs on the CPU."""
    items(folder, 110)
    model = {"text": MINILM, "image": RESNET}[encoder]
    expected = encoded(folder, encoder, model)
    shutil.rmtree(folder.path / "data")

    def torch_engine(model):
        engine = TorchEngine(model.built, engines.torch_devices())
        engine.likes_large_batches, engine.precisions = True, ["bfloat16", "float32"]
        return engine

    monkeypatch.setattr("pipelines.encoders.quantizable.best_engine", torch_engine)
    assert_faithful(encoded(folder, encoder, model), expected)


def test_a_model_that_tracing_gets_wrong_runs_on_torch():
    class DependsOnShape(torch.nn.Module):
        def forward(self, x):
            return x + (1 if x.shape[0] == 2 else 2)

    examples = [(np.ones((rows, 3), np.float32),) for rows in (2, 3)]
    engine = engines.best_engine(
        graphs.Model("it", "shapes", lambda: graphs.Built(DependsOnShape(), {}, examples, 1))
    )
    [(_, vectors)] = engine.run([(None, examples[1])], "float32")
    assert (vectors == 3).all()


def test_every_device_gets_batches_and_one_that_does_not_fit_is_halved():
    seen = []

    class Small(torch.nn.Module):
        def forward(self, x):
            seen.append((id(self), len(x)))
            if len(x) > 3:
                raise torch.OutOfMemoryError
            return 2 * x

    batches = [(n, (np.full((n, 2), n, np.float32) + np.arange(n)[:, None],)) for n in (10, 1, 7, 12, 2)]
    engine = TorchEngine(graphs.Built(Small(), {}, [], 1), ["cpu", "cpu"])
    for (tag, (rows,)), (same, vectors) in zip(batches, engine.run(batches, "float32"), strict=True):
        assert (tag, (2 * rows).tolist()) == (same, vectors.tolist())
    assert len({replica for replica, _ in seen}) == 2
    seen.clear()
    list(engine.run(batches, "float32"))
    assert max(rows for _, rows in seen) <= 3
