import random
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.sources.stratification import ROWS, stratify
from store import ReelfuseError
from tests.projects import MINILM, embedding

RATIOS = (0.6, 0.1, 0.3)
FREQUENCIES = {"common": 0.6, "usual": 0.3, "odd": 0.1, "rare": 0.02}


def labelled(rows, seed=0):
    chance = random.Random(seed)
    return {str(n): [label for label, p in FREQUENCIES.items() if chance.random() < p] for n in range(rows)}


def table(rows):
    return "id,user,tags\n" + "".join(
        f"{n},u{int(n) % 40},{'|'.join(tags)}\n" for n, tags in labelled(rows).items()
    )


def splits(folder):
    folder.build()
    return dict(folder.sql("SELECT id, split FROM items"))


@given(st.integers(200, 1500), st.integers(0, 1000))
def test_each_label_and_the_rows_are_shared_out_by_the_ratios(rows, seed):
    units = {key: Counter([ROWS, *tags]) for key, tags in labelled(rows, seed).items()}
    drawn = stratify(units, {}, RATIOS, seed)
    for label in [ROWS, *FREQUENCIES]:
        counts = Counter(drawn[key] for key, unit in units.items() if label in unit)
        assert all(abs(counts[split] - ratio * counts.total()) <= 2 for split, ratio in enumerate(RATIOS))
    assert drawn == stratify(dict(reversed(units.items())), {}, RATIOS, seed)


def test_rows_keep_their_split_when_others_come_and_go_and_when_the_store_is_deleted(folder):
    first = splits(folder.table(table(200), 'labels = ["tags"]'))
    splits(folder.table(table(50), 'labels = ["tags"]'))
    shutil.rmtree(folder.path / "data")
    grown = splits(folder.table(table(400), 'labels = ["tags"]'))
    assert first.items() <= grown.items()
    assert Counter(grown.values()) == pytest.approx({"train": 240, "dev": 40, "test": 120}, abs=2)


def test_another_seed_or_ratio_draws_anew_and_going_back_restores_the_first(folder):
    first = splits(folder.table(table(100)))
    assert splits(folder.table(None, "seed = 1")) != first
    assert Counter(splits(folder.table(None, "ratios = [80, 20, 0]")).values()) == {"train": 80, "dev": 20}
    assert splits(folder.table(None)) == first
    assert len(list((folder.path / "splits").iterdir())) == 3


def test_a_group_shares_a_split_also_with_rows_added_later(folder):
    splits(folder.table(table(100), 'group = "user"\nlabels = ["tags"]'))
    sizes = Counter(splits(folder.table(table(400), 'group = "user"\nlabels = ["tags"]')).values())
    assert folder.sql("SELECT max(n) FROM (SELECT count(DISTINCT split) n FROM items GROUP BY user)") == [
        (1,)
    ]
    assert sizes == pytest.approx({"train": 240, "dev": 40, "test": 120}, abs=30)


def test_an_edited_split_file_is_obeyed_and_a_damaged_one_is_refused(folder):
    splits(folder.table(table(2)))
    folder.write("splits/items.csv", "id,split\n0,test\n1,dev\n")
    assert folder.states()["items"].why == "splits/items.csv changed"
    assert splits(folder) == {"0": "test", "1": "dev"}
    folder.write("splits/items.csv", "id,split\n<<<<<<< HEAD\n")
    with pytest.raises(ReelfuseError, match="Row 2 of"):
        folder.build()


def test_a_split_is_stratified_by_the_class_that_an_experiment_predicts(folder):
    study = embedding("v", "id", "text", MINILM) + '[experiments.e]\ninputs = ["v"]\ntarget = "kind"'
    folder.table("id,kind\n" + "".join(f"{n},k{n % 10}\n" for n in range(100)), study).build("items")
    sizes = folder.sql(
        "SELECT DISTINCT split, n FROM (SELECT split, kind, count(*) n FROM items GROUP BY ALL)"
    )
    assert sorted(sizes) == [("dev", 1), ("test", 3), ("train", 6)]
