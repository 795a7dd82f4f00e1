"""The recipes' studies on the sample films. Each part is a recipe with its datasets swapped."""

import argparse
import subprocess
import tomllib
from pathlib import Path

import tomlkit
from safetensors.numpy import load_file
from sklearn.decomposition import PCA

import store
from benchmarks.harness import BERT, REELFUSE, processor, report
from pipelines.encoders import weights
from pipelines.recipes import recipe

WORD2VEC = "fse/word2vec-google-news-300"


def films(data: Path, **more) -> dict:
    columns = {"id": "imdb_id", "split": "split", "labels": "genres", "lists": ["cast", "directors"]}
    return {"path": str(data / "movies/movies.csv"), **columns, **more}


def movielens(data: Path, release: str, table: str, **more) -> dict:
    return {"source": "movielens", "path": str(data / "movielens" / release), "table": table, **more}


def auto(data: Path) -> dict:
    """MPNet and SigLIP 2, and then the `mmimdb` recipe's second experiment."""
    project = tomllib.loads(recipe("mmimdb"))
    best = project["experiments"]["best"] | {"seeds": 5, "published": []}
    pair = best | {"inputs": ["plot_mpnet", "poster_siglip"], "models": ["auto", "gmu"]}
    return {
        "datasets": {"enriched": films(data), "ratings": movielens(data, "ml-latest-small", "ratings")},
        "embeddings": {name: project["embeddings"][name] for name in best["inputs"]},
        "experiments": {"pair": pair, "best": best},
    }


def paper(data: Path) -> dict:
    """With BERT for word2vec, whose vectors are not to be had, and the authors' best options for a search."""
    project = tomllib.loads(recipe("mmimdb-paper").replace("plot_word2vec", "plot_bert"))
    project["embeddings"]["plot_bert"] = {
        "dataset": "movies",
        "column": "plot",
        "encoder": "text",
        "model": BERT,
    }
    for name in project["experiments"].pop("end_to_end")["inputs"]:
        del project["embeddings"][name]
    for experiment in project["experiments"].values():
        experiment |= {"search": 0, "seeds": 5}
        experiment["defaults"] |= {"hidden": 256, "dropout": 0.35, "learning_rate": 0.00334}
    return project | {"datasets": {"movies": films(data)}, "datasheets": {}}


def word_vectors() -> str:
    """BERT's table of whole words, on its first 300 principal axes, stands in for word2vec."""
    path = arguments.folder / "words.txt"
    if not path.exists():
        folder = weights.resolve(BERT, None, arguments.folder, {}).folder()
        table = load_file(folder / "model.safetensors")["bert.embeddings.word_embeddings.weight"]
        words = {
            word: row
            for row, word in enumerate((folder / "vocab.txt").read_text().split("\n"))
            if word.isalnum()
        }
        vectors = PCA(300, random_state=0).fit_transform(table[list(words.values())]).astype(float).round(4)
        path.write_text(
            "".join(f"{w} {' '.join(map(str, row))}\n" for w, row in zip(words, vectors, strict=True))
        )
    return path.name


def end_to_end(data: Path) -> dict:
    """The GMU paper's three rows that read tokens, sequences and pixels, with our default options."""
    project = tomllib.loads(recipe("mmimdb-paper").replace(WORD2VEC, word_vectors()))
    experiment = project["experiments"]["end_to_end"] | {"search": 0, "defaults": {"patience": 4}}
    return {
        "datasets": {"movies": films(data)},
        "embeddings": {name: project["embeddings"][name] for name in experiment["inputs"]},
        "experiments": {"end_to_end": experiment},
    }


def on_a_cpu(data: Path, name: str) -> dict:
    """Posters of 96 × 96, a quarter of the channels, and an eighth of the dense units."""
    text = recipe(name)
    smaller = {"[227, 227]": "[96, 96]", "superpixel = 7": "superpixel = 3", "scale = 1": "scale = 0.25"}
    smaller |= {"4096": "512", "superpixel = 4, word = [4, 3]": "superpixel = 3, word = [4, 2]"}
    ours = {'"label"': '"genres"', '"accuracy"': '"f1_macro"', 'column = "text"': 'column = "plot"'}
    for old, new in (
        smaller | ours | {'column = "picture"': 'column = "poster"', WORD2VEC: word_vectors()}
    ).items():
        text = text.replace(old, new)
    project = tomllib.loads(text) | {"datasets": {"items": films(data)}}
    for experiment in project["experiments"].values():
        experiment["defaults"] = experiment.get("defaults", {}) | {"patience": 4}
    return project


def painted(data: Path) -> dict:
    """With our default, the paint that has not seen its row's label, beside the paper's."""
    project = on_a_cpu(data, "text-in-image")
    project["embeddings"]["painted_slice"] = project["embeddings"]["painted"] | {"slice": 0.5}
    labels = project["experiments"]["labels"]
    project["experiments"]["sliced"] = labels | {"inputs": ["painted_slice"], "models": ["single"]}
    project["experiments"]["sliced"]["options"] = {"single": {"model": "alexnet"}}
    return project


def neutrosophic(data: Path) -> dict:
    return on_a_cpu(data, "neutrosophic")


def graph(data: Path) -> dict:
    """With a tenth of the paper's rows, the networks are smaller and learn faster."""
    project = tomllib.loads(recipe("movielens-genres").replace("bert-base-cased", "bert-base-uncased"))
    query = "SELECT movielens_id AS id, plot, poster FROM sample"
    project["datasets"] |= {"sample": films(data), "films": {"source": "sql", "query": query}}
    project["datasets"] |= {"catalogue": movielens(data, "ml-latest-small", "movies")}
    project["datasets"] |= {"ratings": movielens(data, "ml-latest-small", "ratings")}
    project["experiments"]["genres"] |= {"seeds": 1}
    project["experiments"]["genres"]["defaults"] |= {
        "sizes": [128, 128],
        "learning_rate": 3e-4,
        "patience": 3,
    }
    return project


def gender(data: Path) -> dict:
    project = tomllib.loads(recipe("movielens-gender").replace("bert-base-cased", "bert-base-uncased"))
    query = "SELECT links.id, plot, poster FROM links JOIN sample ON imdbId::INT = sample.id::INT"
    project["datasets"] = {
        "sample": films(data),
        "links": {"path": str(data / "movielens/ml-100k-links.csv"), "id": "movieId"},
        "films": {"source": "sql", "query": query},
        "ratings": movielens(data, "ml-100k", "ratings"),
        "users": movielens(data, "ml-100k", "users", ratios=[80, 0, 20]),
    }
    project["experiments"]["gender"]["options"]["single"] |= {"hidden": 8, "epochs": 5}
    return project


PARTS = {part.__name__: part for part in (auto, paper, end_to_end, painted, neutrosophic, graph, gender)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with movies/ and movielens/")
parser.add_argument("folder", type=Path, help="a project folder, in which the parts share their vectors")
parser.add_argument("parts", nargs="+", choices=PARTS)
arguments = parser.parse_args()
arguments.folder.mkdir(exist_ok=True)
print(f"On {processor()}")
for part in arguments.parts:
    (arguments.folder / "reelfuse.toml").write_text(tomlkit.dumps(PARTS[part](arguments.data.resolve())))
    for command in (
        ["run"],
        ["report", "-o", f"{part}.html"],
        ["report", "--format", "markdown", "-o", f"{part}.md"],
    ):
        subprocess.run([REELFUSE, *command], cwd=arguments.folder, check=True)
    manifest = store.open(arguments.folder).manifest
    for name, experiment in manifest.experiments.items():
        seconds = [fit.seconds for key in experiment.fits if (fit := manifest.fits[key]).model == "auto"]
        if seconds:
            report(name, f"auto trains in {sum(seconds) / len(seconds):.0f} s")
