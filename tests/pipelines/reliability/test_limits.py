"""Past a limit, a row or a file is refused, by a command whose memory and processor time are capped."""

import gzip
import os
import resource
import struct
import subprocess
import tarfile
import zipfile
import zlib

import openpyxl
import pytest

from tests.faults import WORD_FILE, picture
from tests.projects import BIN, embedding
from tests.recordings import drifting, record

# Of memory that is reserved. Arrow reserves a gigabyte that it never uses.
MEMORY, SECONDS = 2**31, 40
PIXELS = embedding("vec", "x", "pixels", extra="size = [8, 8]")


def capped_run(folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    # Each thread's stack and buffers count as memory, and a larger machine would start more.
    alone = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    done = subprocess.run(
        [*alone, BIN / "reelfuse", "run"], cwd=folder.path, preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode in (0, 1)
    assert "Traceback" not in done.stderr
    assert "Stack Trace" not in done.stderr
    return done.stderr


def test_rows_that_are_too_large_fail_and_the_others_are_encoded(folder):
    header = b"IHDR" + struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0)
    folder.write(
        "wide.png", picture(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture(0)[33:]
    )
    os.truncate(folder.write("heavy.png", picture(1)), 2**28 + 1)
    os.truncate(folder.write("vast.png", picture(2)), 2**36 + 1)
    record(folder.path / "long.mkv", drifting(0, 0, 2, (64, 64)), times=[0, 7 * 3_600_000])
    record(folder.path / "short.mkv", drifting(1, 0, 3, (64, 64)))
    folder.write("fine.png", picture(3))
    folder.write("words.txt", WORD_FILE)
    names = ["wide.png", "heavy.png", "vast.png", "fine.png", "fine.png", "fine.png"]
    folder.rows(
        [
            {
                "id": n,
                "x": name,
                "film": "short.mkv" if n else "long.mkv",
                "text": "red " * (1 if n else 300_000),
            }
            for n, name in enumerate(names)
        ]
    )
    others = embedding("moves", "film", "flow", extra="dimensions = 0") + embedding(
        "told", "text", "word2vec", "words.txt"
    )
    capped_run(folder.table(None, PIXELS + others))
    assert folder.sql("SELECT split_part(reason, ': ', 1) FROM failures ORDER BY asset, id") == [
        ("longer than 6 hours",),
        ("longer than 1,000,000 characters",),
        ("more than 120,000,000 pixels",),
        ("larger than 256 MiB",),
        ("larger than 64 GiB",),
    ]


def swelling_zip(path):
    """The sizes that its directory states are all that is read."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("padding", "")
        archive.filelist[0].file_size = 2**31 - 1


def swelling_tar(path):
    (entry := tarfile.TarInfo("padding")).size = 2**33 - 1
    path.write_bytes(gzip.compress(entry.tobuf()) + gzip.compress(bytes(2**24)) * 8)


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", "stray"
    book.save(path)


def many_labels(path):
    path.write_text("id,x,y\n" + "".join(f"{n},{n % 7},a{n}|b{n}|c{n}\n" for n in range(30_000)))


LABELLED = f'labels = "y"\n{embedding("vec", "x", "tabular")}[experiments.e]\ninputs = "vec"\ntarget = "y"'
FILES = {
    "a.zip": (swelling_zip, 'source = "movielens"', "100 times its size"),
    "a.tar.gz": (swelling_tar, 'source = "mmimdb-archive"', "100 times its size"),
    "a.xlsx": (swelling_zip, "", "100 times its size"),
    "far.xlsx": (far_cell, "", "a cell far from the rest"),
    "labels.csv": (many_labels, LABELLED, "from 2 to 2,000"),
    "cell.csv": (lambda path: path.write_text(f"id,x\n1,{'a' * 2**25}\n"), "", "field limit"),
    "wide.csv": (
        lambda path: path.write_text("\n".join(["id," + ",".join(map(str, range(10**5)))] * 2)),
        "",
        "2,000",
    ),
    "deep.json": (
        lambda path: path.write_text(f'{{"id": 1, "x": {"[" * 10**5}{"]" * 10**5}}}'),
        "",
        "depth of 128",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_too_large_is_refused(folder, name):
    write, settings, message = FILES[name]
    write(folder.path / name)
    folder.write("reelfuse.toml", f'[datasets.items]\npath = "{name}"\n{settings}')
    assert message in capped_run(folder)
