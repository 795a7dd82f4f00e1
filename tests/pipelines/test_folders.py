import json
import os
import re
import shutil

import pytest
from PIL import Image

from pipelines import project
from pipelines.media import hashes
from store import ReelfuseError
from tests.projects import embedding


def tree(folder, names, settings="", path="media"):
    for name in names.split():
        folder.write(f"{path}/{name}", name)
    folder.write("reelfuse.toml", f'[datasets.items]\nsource = "folder"\npath = "{path}"\n{settings}')
    return folder


def rows(folder, columns="label"):
    folder.build("items")
    found = folder.sql(f"SELECT id, {columns} FROM items")
    return {row[0]: row[1] if len(row) == 2 else row[1:] for row in found}


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train/cat/1.jpg": ("train", "cat"),
            "Val/dog/a/b/2.PNG": ("dev", "dog"),
            "test/3.jpg": ("test", None),
        },
        {"cat/train/1.wav": ("train", "cat"), "dog/test/1.wav": ("test", "dog")},
        {"all/seg_train/seg_train/a/1.mp4": ("train", "a"), "all/seg_test/seg_test/b/1.mp4": ("test", "b")},
        {"train/a/1.jpg": ("train", "a"), "test/b/1.jpg": ("test", "b"), "extra/a/1.jpg": (None, "a")},
    ],
)
def test_folders_give_the_split_and_the_class(folder, expected):
    assert rows(tree(folder, " ".join(expected)), "split, label") == expected


def test_a_class_called_train_is_a_class_and_a_lone_train_folder_gets_a_drawn_split(folder):
    names = [f"train/{label}/{n}.jpg" for label in ("bus", "train") for n in range(10)]
    found = rows(tree(folder, " ".join(names)), "label, split")
    assert set(found.values()) == {(a, b) for a in ("bus", "train") for b in ("train", "dev", "test")}


def test_clutter_is_passed_over_and_other_files_are_counted(folder):
    clutter = "a/.DS_Store a/._1.jpg __MACOSX/a/1.jpg a/Thumbs.db .git/x.png README.md v/pyvenv.cfg v/x.png"
    tree(folder, f"a/1.JPG b/2.jpeg b/2_mask.png a/notes.pdf classes.txt {clutter}", 'exclude = "*_mask.png"')
    assert rows(folder, "image") == {"a/1.JPG": "a/1.JPG", "b/2.jpeg": "b/2.jpeg"}
    assert folder.manifest.datasets["items"].dropped == "2 files that are not items, such as a/notes.pdf"


def test_texts_are_rows_or_captions(folder, caplog):
    tree(folder, "pos/1.txt neg/2.TXT neg/3.txt")
    folder.write("media/pos/1.txt", "très bien\r\n".encode("utf-16"))
    folder.write("media/neg/3.txt", "x" * (2**21 + 1))
    assert rows(folder, "text") == {"pos/1.txt": "très bien", "neg/2.TXT": "neg/2.TXT", "neg/3.txt": None}
    assert "3.txt is left blank" in caplog.text
    folder.write("media/neg/3.txt", "shorter")
    assert folder.states()["items"].why == "the folder media changed"
    tree(folder, "neg/3.jpg neg/4.wav", 'media = "image"')
    assert rows(folder, "text") == {"neg/3.jpg": "shorter"}


def test_links_are_followed_but_not_in_circles(folder):
    tree(folder, "a/1.jpg").write("elsewhere/2.jpg", "")
    for link, target in {"b": "../elsewhere", "a/up": "..", "a/out": "../..", "a/3.jpg": "1.jpg"}.items():
        (folder.path / "media" / link).symlink_to(target)
    assert rows(folder) == {"a/1.jpg": "a", "a/3.jpg": "a", "b/2.jpg": "b"}
    shutil.rmtree(folder.path / "elsewhere")
    with pytest.raises(ReelfuseError, match="The link b leads nowhere"):
        folder.build()


def test_a_project_in_its_media_folder_does_not_read_itself_and_stays_fresh_when_moved(folder):
    assert len(rows(tree(folder, "a/1.txt b/2.txt", path="."))) == 2
    folder.write("data/media/poster.jpeg", "")
    folder.write("report.md", "# Findings")
    folder.path = folder.path.rename(folder.path.with_name("moved"))
    assert folder.states()["items"].kind == "fresh"


def test_an_empty_or_missing_folder_is_an_error_that_deletes_nothing(folder):
    before = rows(tree(folder, "a/1.jpg b/2.jpg"))
    shutil.rmtree(folder.path / "media")
    for message in ("cannot be listed", "mount it"):
        assert folder.states()["items"].kind != "fresh"
        assert message in folder.cli("run", ok=False)
        assert dict(folder.sql("SELECT id, label FROM items")) == before
        folder.write("media/a/.DS_Store", "")


def test_a_name_that_is_not_utf8_is_named(folder):
    tree(folder, "a/1.jpg").write(os.fsdecode(b"media/a/caf\xe9.jpg"), "")
    with pytest.raises(ReelfuseError, match=r"a/caf\?.jpg is not UTF-8"):
        folder.build()


def test_new_files_leave_ids_and_splits_alone_and_a_limit_samples_every_class(folder):
    before = rows(tree(folder, " ".join(f"{c}/{n}.jpg" for c in "bc" for n in range(20))), "split")
    assert before.items() < rows(tree(folder, "a/0.jpg b/0.png b/00.jpg"), "split").items()
    assert set(rows(tree(folder, "", "limit = 10")).values()) >= {"b", "c"}


def test_a_picture_is_hashed_only_for_its_embedding(folder, monkeypatch):
    tree(folder, "a/1.png b/2.png", embedding("vec", "image", "pixels"))
    for name in ("a/1.png", "b/2.png"):
        Image.new("RGB", (8, 8), "red").save(folder.path / "media" / name)
    hashed, hash_file = [], hashes.hash_file
    monkeypatch.setattr(hashes, "SETTLED_NS", 0)
    monkeypatch.setattr(hashes, "hash_file", lambda path: hashed.append(path) or hash_file(path))
    folder.build()
    assert {state.kind for state in folder.states().values()} == {"fresh"}
    assert sum(path.endswith(".png") for path in hashed) == 2
    Image.new("RGB", (9, 9), "blue").save(folder.path / "media/a/1.png")
    assert [state.kind for state in folder.states().values()] == ["fresh", "stale"]


def test_each_metadata_file_gives_the_rows_of_its_folder(folder):
    tree(
        folder,
        "train/1.jpg train/x/2.jpg train/unlisted.jpg test/3.jpg test/m.png val/4.jpg",
        'labels = "tags"',
    )
    folder.write(
        "media/train/Metadata.CSV", "id;File_Name;tags;year\n7;./1.jpg;a|b;1999\n8;x\\2.jpg;b;2001\n"
    )
    line = {"file_name": "3.jpg", "mask_file_name": "m.png", "tags": "a", "year": 2005}
    folder.write("media/test/metadata.jsonl", json.dumps(line))
    assert rows(folder, "split, tags, year, source_id, mask_file_name") == {
        "train/1.jpg": ("train", ["a", "b"], 1999, 7, None),
        "train/x/2.jpg": ("train", ["b"], 2001, 8, None),
        "test/3.jpg": ("test", ["a"], 2005, None, "test/m.png"),
        "val/4.jpg": ("dev", None, None, None, None),
    }
    assert folder.manifest.datasets["items"].dropped.startswith("1 files")
    folder.edit("media/train/Metadata.CSV", "1999", "1998")
    assert folder.states()["items"].kind == "stale"


def test_metadata_may_give_the_id_the_label_and_several_rows_to_a_file(folder, caplog):
    tree(folder, "a/1.jpg", 'id = "key"\ngroup = "file_name"')
    folder.write("media/metadata.csv", "key,file_name,label\n01,a/1.jpg,x\n02,a/1.jpg,y\n03,b/2.jpg,z\n")
    assert rows(folder) == {"01": "x", "02": "y", "03": "z"}
    assert "1 files in the metadata are missing, such as b/2.jpg" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,y\n1.jpg,a\n", "a/metadata.csv: There is no column `file_name` among path, y"),
        ("file_name,y\n1.jpg,a\n,b\n", "a/metadata.csv: Row 3 has no `file_name`"),
        ("file_name,y\n1.jpg,a\n./1.jpg,b\n", "a/1.jpg is in row 2 and again in row 3"),
        ("file_name,y\n", "There are no rows"),
    ],
)
def test_a_mistake_in_the_metadata_is_named(folder, content, message):
    tree(folder, "a/1.jpg").write("media/a/metadata.csv", content)
    with pytest.raises(ReelfuseError, match=re.escape(message)):
        folder.build()


def drafted(folder, origin):
    folder.cli("init", str(origin))
    loaded = project.load(folder.path)
    return {one.columns[0]: one.encoder.name for one in loaded.embeddings.values()}, list(loaded.experiments)


def test_init_drafts_a_project_for_a_folder_even_from_inside_it(folder, monkeypatch):
    for name in ("train/tench, Tinca/1.JPG", "train/tench, Tinca/1.txt", "test/cod/2.wav"):
        folder.write(name, "short")
    monkeypatch.chdir(folder.path)
    assert drafted(folder, ".") == ({"text": "text", "image": "image", "audio": "audio"}, ["label"])
    [name] = project.load(folder.path).datasets
    folder.build(name)
    assert folder.sql(f"SELECT split, label FROM {name}") == [("test", "cod"), ("train", "tench, Tinca")]


def test_init_knows_columns_of_sound_and_video(folder):
    folder.rows([{"id": n, "clip": f"{n}.MP4", "voice": f"https://a.example/{n}.flac?v=1"} for n in range(3)])
    assert drafted(folder, folder.path / "items.csv") == ({"voice": "audio", "clip": "image"}, [])
