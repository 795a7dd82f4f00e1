"""What Dagster loads: the project in $REELFUSE_PROJECT or, for `dg dev` in a checkout, the demo."""

import os
from pathlib import Path

import dagster as dg

from pipelines import demo, project
from pipelines.assets import definitions_of


@dg.definitions
def defs() -> dg.Definitions:
    folder = os.environ.get("REELFUSE_PROJECT")
    loaded = project.load(Path(folder) if folder else demo.create(Path(demo.FOLDER)))
    return definitions_of(loaded, os.environ.get("REELFUSE_KEEP_FRESH"))
