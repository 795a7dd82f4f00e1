"""A project folder, driven as a user would drive it."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

import store
from pipelines import project
from pipelines.cli import main
from pipelines.steps import steps_of
from pipelines.steps.freshness import bring_up_to_date, states
from store.manifest import Manifest

BIN = Path(sys.executable).parent
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "timm/resnet18.a1_in1k"


def embedding(name, column, encoder, model=None, extra=""):
    keys = {"dataset": "items", "column": column, "encoder": encoder, "model": model and str(model)}
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value]
    return "\n".join([f"[embeddings.{name}]", *lines, extra, ""])


@dataclass
class Folder:
    path: Path

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def edit(self, name, old, new):
        text = (self.path / name).read_bytes().decode()
        assert old in text
        self.write(name, text.replace(old, new, 1))

    def table(self, content, settings="", name="items.csv"):
        """Write a table, and a project file whose dataset `items` reads it."""
        if content is not None:
            self.write(name, content)
        self.write("reelfuse.toml", f'[datasets.items]\nsource = "table"\npath = "{name}"\n{settings}')
        return self

    def rows(self, rows, name="items.csv"):
        text = io.StringIO()
        csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
        self.write(name, text.getvalue())
        return self

    def column(self, values, split="train"):
        """Write a table whose column `x` holds these."""
        return self.rows([{"id": n, "x": value, "split": split} for n, value in enumerate(values)])

    def encoded(self, encoder, model=None, extra="", column="x", dataset=""):
        """Build the embedding `vec`, and return its rows by id."""
        self.table(None, f"{dataset}\n{embedding('vec', column, encoder, model, extra)}").build()
        return dict(zip(self.store.ids("vec"), self.store.matrix("vec"), strict=True))

    @property
    def failures(self):
        return dict(self.sql("SELECT id, reason FROM failures"))

    @property
    def steps(self):
        return steps_of(project.load(self.path))

    def build(self, *names, refresh=False):
        """Bring steps up to date without Dagster. Returns each one's figures."""
        steps = self.steps
        return {name: bring_up_to_date(steps[name], refresh).figures for name in names or steps}

    def states(self):
        return states(self.steps, self.manifest)

    @property
    def manifest(self):
        return Manifest.load(self.path / "data")

    @property
    def store(self):
        return store.open(self.path)

    def sql(self, query):
        return self.store.sql(query).fetchall()

    def cli(self, *arguments, ok=True):
        result = CliRunner().invoke(main, ["-C", str(self.path), *arguments], catch_exceptions=False)
        assert (result.exit_code == 0) == ok, result.output
        assert "Traceback" not in result.output
        assert "Stack Trace" not in result.output
        return result.output

    def imports_of(self, *arguments):
        """Run a command in a new process. Returns its output and the top-level modules that it imported."""
        command = [sys.executable, "-X", "importtime", BIN / "reelfuse", *arguments]
        done = subprocess.run(command, cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        lines = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
        return done.stdout, {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
