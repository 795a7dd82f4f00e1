"""What stands for a row in a report or on the map: its text, and a thumbnail."""

import io
from contextlib import suppress

from pipelines.media import BadInput, files, stills
from pipelines.media.image import is_picture
from pipelines.project import Project
from store.buckets import is_object

THUMBNAIL = (240, 300)
TITLES = ("title", "name")


def columns(project: Project, dataset: str, takes: str, first: str = "") -> list[str]:
    """The columns that are encoded as text or as files, in lower case, led by the embedding `first`'s."""
    embeddings = [
        project.embeddings[name] for name in sorted(project.embeddings, key=lambda name: name != first)
    ]
    fitting = [one for one in embeddings if one.dataset == dataset and one.encoder.takes == takes]
    return list(dict.fromkeys(column.lower() for one in fitting for column in one.columns))


def thumbnail(project: Project, dataset: str, cells: list[str]) -> bytes | None:
    """A small JPEG of the first of these files that is a picture. No web address is fetched."""
    for file in files.Locator(project.root, project.media_folders(dataset)).locate(cells):
        if file.path and file.hash and (is_object(file.path) or is_picture(file.path)):
            with suppress(BadInput):
                [picture] = files.decoded(file.path, file.hash, stills.thumbnail, THUMBNAIL)
                picture.save(content := io.BytesIO(), "JPEG", quality=75)
                return content.getvalue()
    return None
