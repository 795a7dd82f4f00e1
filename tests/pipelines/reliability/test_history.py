"""Any history of edits, settings, crashes, damage and `gc`, against a dictionary that does the same."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from store import collection
from store.writer import writing
from tests.faults import VECTORS, WORD_FILE, WORDS, stored_vectors
from tests.projects import Folder, embedding

IDS = st.sampled_from("abcdef")
TEXTS = st.lists(st.sampled_from(WORDS[:4]), min_size=1, max_size=2).map(" ".join)
SIGNS = {"words.txt": 1, "negated.txt": -1}


class Killed(BaseException):
    pass


def dying_at(moment):
    """From that rename on, none succeeds, so that no handler can commit what a real kill would lose."""
    rename, done = Path.replace, []

    def replace(draft, path):
        if len(done) == moment:
            raise Killed
        done.append(path)
        return rename(draft, path)

    return patch.object(Path, "replace", replace)


class History(RuleBasedStateMachine):
    @initialize()
    def begin(self):
        self.folder = Folder(Path(tempfile.mkdtemp()))
        self.folder.write("words.txt", WORD_FILE)
        self.folder.write("negated.txt", WORD_FILE.replace(" ", " -").replace("--", ""))
        self.texts, self.model = {"first": "clay"}, "words.txt"
        # What the view may show; and the (model, text) that certainly have a vector, and that may.
        self.shown, self.kept, self.perhaps = [None], set(), set()
        self.run()

    def teardown(self):
        shutil.rmtree(self.folder.path)

    @rule(texts=st.dictionaries(IDS, TEXTS, min_size=1, max_size=3))
    def add_or_edit(self, texts):
        self.texts |= texts

    @rule(one=IDS)
    def remove(self, one):
        self.texts.pop(one, None)

    @rule()
    def change_a_setting(self):
        [self.model] = SIGNS.keys() - {self.model}

    @rule()
    def run(self):
        encoded, wanted = self._build()["vec"]["rows_encoded"], self._wanted()
        assert len(wanted - self.kept - self.perhaps) <= encoded <= len(wanted - self.kept)
        self.shown, self.kept = [(self.model, dict(self.texts))], self.kept | wanted

    @rule(moment=st.integers(0, 14))
    def crash_in_a_run(self, moment):
        with suppress(Killed), dying_at(moment):
            self._build()
        self.shown.append((self.model, dict(self.texts)))
        self.perhaps |= self._wanted()

    @rule(moment=st.none() | st.integers(0, 3))
    def collect(self, moment):
        with suppress(Killed), dying_at(moment), writing(self.folder.path / "data") as writer:
            collection.collect(writer, ["items", "vec"])
        model, texts = self._view()
        used = {(model, text) for text in texts.values()}
        certain = moment is None and len(self.shown) == 1 and texts
        self.kept, self.perhaps = self.kept & used, set() if certain else self.perhaps | self.kept

    @precondition(lambda self: self.folder.manifest.vectors)
    @rule(choice=st.integers(0, 9))
    def damage_a_part_and_verify(self, choice):
        parts = [part for vectors in self.folder.manifest.vectors.values() for part in vectors.parts]
        self.folder.write(f"data/{parts[choice % len(parts)].file}", "PAR1")
        self.folder.cli("verify", ok=False)
        self.shown.append(None)
        self.kept, self.perhaps = set(), self.perhaps | self.kept

    @invariant()
    def the_view_is_what_a_run_left(self):
        assert self._view()
        stored_vectors(self.folder)

    def _view(self):
        """Which of the possible states the view is in."""
        if "vec" not in self.folder.manifest.embeddings:
            return None in self.shown and (None, {})
        found = dict(self.folder.sql("FROM vec"))
        for model, texts in filter(None, self.shown):
            means = {one: np.mean([VECTORS[w] for w in text.split()], 0) for one, text in texts.items()}
            if found.keys() == means.keys() and all(
                np.allclose(found[one], SIGNS[model] * mean, atol=1e-6) for one, mean in means.items()
            ):
                return model, texts
        return None

    def _wanted(self):
        return {(self.model, text) for text in self.texts.values()}

    def _build(self):
        self.folder.rows([{"id": one, "x": text, "split": "train"} for one, text in self.texts.items()])
        with patch("pipelines.runtime.extraction.PART_BYTES", 1):
            return self.folder.table(None, embedding("vec", "x", "word2vec", self.model)).build()


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=12, stateful_step_count=20)
