"""Word vectors, n-grams, tokens and Doc2Vec, against gensim and scikit-learn."""

import csv
import gzip
import hashlib
import http.server
import json
import os
import pickle
import re
import subprocess
import threading

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from pipelines.encoders import word2vec
from pipelines.encoders.words import formats, words_of
from pipelines.encoders.words.vectors import WordVectors
from pipelines.runtime.fidelity import cosines
from pipelines.runtime.session import Item
from store import ReelfuseError, states
from store.hashing import hash_file
from tests.projects import BIN, embedding

WORDS = "the 1 0\nThe 2 0\ntown 0 4\nParis 8 8\ncafé 3 3\nहिन्दी 5 1\nmouse 7 0\nwolf 0 7\n"


@pytest.fixture
def plots(shared_data):
    with (shared_data / "movies/movies.csv").open(encoding="utf-8", newline="") as file:
        return [film["plot"] for film in csv.DictReader(file)][:400]


@pytest.mark.parametrize(
    ("file", "load"),
    [
        ("word2vec_euclidean_vectors.bin", lambda path: KeyedVectors.load_word2vec_format(path, binary=True)),
        ("word2vec_text.txt", KeyedVectors.load_word2vec_format),
        ("test_glove.txt", lambda path: KeyedVectors.load_word2vec_format(path, no_header=True)),
        ("lee_fasttext.vec", KeyedVectors.load_word2vec_format),
        ("crime-and-punishment.vec", KeyedVectors.load_word2vec_format),
        ("lee_fasttext.bin", load_facebook_vectors),
        ("lee_fasttext_new.bin", load_facebook_vectors),
        ("crime-and-punishment.bin", load_facebook_vectors),
    ],
)
def test_the_mean_agrees_with_gensim_in_every_format_packed_or_not(folder, shared_data, plots, file, load):
    path = shared_data / "vectors" / file
    theirs = load(str(path))
    texts = [f"{plot} {theirs.index_to_key[n % 20 + 10]} на the" for n, plot in enumerate(plots)]
    words = [[word for word in words_of(text.lower()) if word in theirs] for text in texts]
    expected = np.array([theirs[some].mean(0) for some in words])
    for model in (path, folder.write("packed.gz", gzip.compress(path.read_bytes()))):
        ours = folder.column(texts).encoded("word2vec", model, "lowercase = true")
        assert np.allclose(list(ours.values()), expected, atol=1e-5)


@pytest.mark.parametrize(
    "form", ["binary", "text", "glove", "windows", "gensim", "gensim in two", "fasttext"]
)
def test_a_file_of_many_blocks_gives_each_word_its_own_vector(tmp_path, monkeypatch, form):
    monkeypatch.setattr(formats, "BLOCK_ROWS", 7)
    words, path = [f"wörd{n}" for n in range(50)], tmp_path / "vectors"
    model = FastText([words], vector_size=12, min_count=1, bucket=90, workers=1)
    theirs = KeyedVectors(12)
    theirs.add_vectors(words, model.wv[words])
    if form == "fasttext":
        save_facebook_model(model, str(path))
    elif form.startswith("gensim"):
        theirs.save(str(path), sep_limit=1 if "two" in form else 10**6)
    else:
        theirs.save_word2vec_format(str(path), binary=form == "binary", write_header=form != "glove")
    if form == "windows":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    ours = WordVectors(hash_file(path), lambda: path)
    assert np.allclose([ours.vector(word, ours.row(word)) for word in words], theirs[words], atol=1e-6)
    assert (ours.vector("wörds", None) is None) == (form != "fasttext")
    ours.close()


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"3 2\na 1 2\nb 3 4\n", "promises 3 words"),
        (b"a 1 2\nb 3\n", "fewer than 2 values"),
        (b"2 3\na " + bytes(12) + b"b " + bytes(5), "promises 2 words"),
        (gzip.compress(WORDS.encode())[:-12], "end-of-stream"),
        (b"PK\x03\x04...", "Unpack it"),
        (b"<html>Not found</html>", "as word vectors"),
        (b"", "as word vectors"),
        (pickle.dumps(Hostile()), "Only gensim's KeyedVectors"),
    ],
)
def test_a_broken_file_is_explained_and_runs_no_code(folder, monkeypatch, content, message):
    monkeypatch.chdir(folder.path)
    with pytest.raises(ReelfuseError, match=message):
        folder.column(["a b"]).encoded("word2vec", folder.write("vectors.bin", content).name)
    assert not (folder.path / "ran").exists()


def test_case_punctuation_and_unknown_words(folder):
    folder.write("words.txt", WORDS + ". . . 9 9\n")
    texts = ["The TOWN, (Paris)!", "cafe\u0301—हिन्दी zzz", "zzz ...", "the"]
    folder.column(texts).table(None, embedding("vec", "x", "word2vec", "words.txt", "sequence = true"))
    assert folder.build()["vec"]["words_in_the_vocabulary"] == 6 / 8
    assert [one.tolist() for one in folder.store.matrix("vec")[:2]] == [
        [[2, 0], [0, 4], [8, 8]],
        [[3, 3], [5, 1]],
    ]
    assert folder.failures == {"2": "no word is in the model's vocabulary"}
    assert folder.encoded("word2vec", "words.txt", "lowercase = true")["0"].tolist() == [0.5, 2]


@given(
    st.lists(st.text(st.sampled_from([*"ab c,\n\xa0", "é"]), min_size=1, max_size=12), min_size=1, max_size=8)
)
def test_splitting_in_arrow_finds_the_words_of_each_text(texts):
    class Vectors:
        width = 1

        def row(self, word):
            return None if "c" in word else 0

        def vector(self, word, row):
            return None if row is None else [len(word) + 100 * word.count("a")]

    batch = word2vec._Lexicon(Vectors(), str).look_up(word2vec._split([Item("", text) for text in texts]))
    found = [batch.table[rows, 0].tolist() for rows in np.split(batch.rows, batch.starts[1:-1])]
    known = [[word for word in words_of(text) if "c" not in word] for text in texts]
    assert found == [[Vectors().vector(word, 0)[0] for word in words] for words in known]


def test_many_texts_keep_their_own_vectors_and_the_tables_order(folder):
    rows = 60_000
    folder.write("words.txt", "".join(f"w{n} {n} 1\n" for n in range(rows)))
    ours = folder.column(f"w{n}{' unknown' * 20}" for n in range(rows)).encoded("word2vec", "words.txt")
    assert [(int(one), row[0]) for one, row in ours.items()] == [(n, n) for n in range(rows)]


def test_several_captions_merge_from_columns_and_from_a_list(folder):
    folder.write("words.txt", WORDS)
    folder.rows(
        [
            {"id": 1, "a": "the", "b": "town|Paris"},
            {"id": 2, "a": "", "b": "town"},
            {"id": 3, "a": "", "b": ""},
        ]
    )
    ours = folder.encoded("word2vec", "words.txt", column=["a", "b"], dataset='lists = ["b"]')
    assert {one: row.tolist() for one, row in ours.items()} == {"1": [3, 4], "2": [0, 4]}


def test_a_changed_file_is_noticed_and_a_moved_one_is_not_converted_again(folder, monkeypatch):
    folder.write("words.txt", WORDS)
    folder.column(["town"]).encoded("word2vec", "words.txt")
    folder.edit("words.txt", "town 0 4", "town 0 5")
    assert folder.states()["vec"].why == "words.txt changed"
    assert folder.encoded("word2vec", "words.txt")["0"].tolist() == [0, 5]
    monkeypatch.setattr(formats, "read", None)
    (folder.path / "words.txt").rename(folder.path / "moved.txt")
    assert folder.column(["the town"]).encoded("word2vec", "moved.txt")["0"].tolist() == [0.5, 2.5]
    with pytest.raises(ReelfuseError, match="There is no file"):
        folder.encoded("word2vec", "vectors/words.txt")


def test_lemmas_come_from_wordnet(folder):
    """A synthetic WordNet of two nouns, in the real one's layout."""
    for name in [
        f"{a}.{b}"
        for part in ("noun", "verb", "adj", "adv")
        for a, b in [("index", part), ("data", part), (part, "exc")]
    ]:
        folder.write(f"nltk/corpora/wordnet/{name}", "")
    for name, content in {
        "lexnames": "00 noun.animal 1\n",
        "index.sense": "",
        "data.adj": "  1 WordNet 3.0 Copyright\n",
        "index.noun": "mouse n 1 0 1 0 00000001\nwolf n 1 0 1 0 00000002\n",
        "noun.exc": "mice mouse\n",
    }.items():
        folder.write(f"nltk/corpora/wordnet/{name}", content)
    folder.write("words.txt", WORDS)
    folder.column(["Mice, wolves"]).table(
        None, embedding("vec", "x", "word2vec", "words.txt", "lemmas = true")
    )
    subprocess.run(
        [BIN / "reelfuse", "run"],
        cwd=folder.path,
        env=os.environ | {"NLTK_DATA": str(folder.path / "nltk")},
        check=True,
    )
    assert folder.store.matrix("vec").tolist() == [[3.5, 3.5]]


class Hub(http.server.BaseHTTPRequestHandler):
    """A stand-in for the hub, with one repository."""

    commit, content = "ab" * 20, WORDS.encode()

    def do_GET(self):
        oid, files = hashlib.sha1(self.content).hexdigest(), ["README.md", "words.txt"]
        body = self.content
        if "/tree/" in self.path:
            body = json.dumps(
                [{"type": "file", "path": f, "size": len(body), "oid": oid} for f in files]
            ).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps(
                {"id": "some/words", "sha": self.commit, "siblings": [{"rfilename": f} for f in files]}
            ).encode()
        self.send_response(200)
        for header in {"Content-Length": len(body), "ETag": f'"{oid}"', "X-Repo-Commit": self.commit}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET


def test_a_hub_name_is_pinned_and_then_needs_no_connection(folder, tmp_path):
    folder.column(["the town"]).table(None, embedding("vec", "x", "word2vec", "some/words"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        subprocess.run([BIN / "reelfuse", "run"], cwd=folder.path, env=env, check=True)
        server.shutdown()
    subprocess.run(
        [BIN / "reelfuse", "run"], cwd=folder.column(["the town", "Paris"]).path, env=env, check=True
    )
    assert folder.store.matrix("vec").tolist() == [[0.5, 2], [8, 8]]


def in_splits(folder, plots):
    return folder.rows(
        [{"id": n, "x": plot, "split": "train" if n < 300 else "test"} for n, plot in enumerate(plots)]
    )


@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        ("", {"analyzer": "char", "ngram_range": (3, 3)}),
        ('unit = "words"\nn = [1, 2]', {"token_pattern": r"\w+", "ngram_range": (1, 2)}),
        ('unit = "words"\nweighting = "counts"', {"token_pattern": r"\w+", "use_idf": False, "norm": None}),
    ],
)
def test_ngrams_agree_with_scikit_learn_fitted_on_the_train_rows(folder, plots, settings, theirs):
    in_splits(folder, plots).encoded("ngrams", extra=settings)
    vectorizer = TfidfVectorizer(min_df=2, **theirs).fit(plots[:300])
    features, ours = folder.store.features("vec"), folder.store.matrix("vec")
    assert sorted(features) == sorted(vectorizer.vocabulary_)
    expected = vectorizer.transform(plots)[:, [vectorizer.vocabulary_[term] for term in features]]
    assert np.allclose(ours.toarray(), expected.toarray(), atol=1e-6)
    assert folder.sql("SELECT sum(cardinality(vector)) FROM vec") == [(expected.nnz,)]


def test_tokens_keep_their_order_and_a_word_that_only_test_rows_have_is_unknown(folder):
    texts = {"b a, b": "train", "A b": "train", "a secret secret b": "test", "secret a": "test"}
    folder.rows([{"id": n, "x": text, "split": split} for n, (text, split) in enumerate(texts.items())])
    assert [row.tolist() for row in folder.encoded("tokens").values()] == [
        [3, 2, 3],
        [2, 3],
        [2, 1, 1, 3],
        [1, 2],
    ]
    assert folder.store.features("vec") == ["[padding]", "[unknown]", "a", "b"]


def test_a_changed_train_row_refits_and_going_back_costs_nothing(folder):
    folder.column(["a b", "a b c"]).encoded("tokens")
    folder.edit("items.csv", "a b,", "a c,")
    assert folder.build()["vec"]["rows_encoded"] == 2
    assert folder.store.features("vec")[2:] == ["a", "c"]
    folder.edit("items.csv", "a c,", "a b,")
    assert folder.build()["vec"]["rows_encoded"] == 0
    folder.cli("gc")
    assert len(list((folder.path / "data/states/tokens").iterdir())) == 1
    with pytest.raises(ReelfuseError, match="learns from the train rows"):
        folder.column(["a b"], split="test").build()


@pytest.mark.parametrize("method", ["dbow", "dm"])
def test_doc2vec_agrees_with_gensims_training_and_inference(folder, plots, method):
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    ours = in_splits(folder, plots).encoded(
        "doc2vec", extra=f'dimensions = 16\nepochs = 60\nmethod = "{method}"'
    )
    words = {str(n): re.findall(r"\w+", plot.lower()) for n, plot in enumerate(plots)}
    train = [TaggedDocument(words[one], [n]) for n, one in enumerate(sorted(map(str, range(300))))]
    theirs = Doc2Vec(train, dm=method == "dm", vector_size=16, min_count=2, epochs=60, seed=0, workers=1)
    [file] = folder.manifest.states.values()
    assert np.array_equal(states.read(folder.path / "data" / file)["outputs"], theirs.syn1neg)

    # Inference is random, so we are held to how well gensim agrees with itself.
    once, again = (np.array([theirs.infer_vector(words[one]) for one in ours]) for _ in range(2))
    mean = once.mean(0)
    assert (
        cosines(np.array(list(ours.values())) - mean, once - mean).mean()
        > cosines(again - mean, once - mean).mean() - 0.05
        > 0.6
    )
