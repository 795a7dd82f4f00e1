"""The demo project: a small synthetic film catalogue, and a project file for it."""

import csv
import random
from importlib.resources import files
from pathlib import Path

from pipelines import project
from pipelines.demo import trailers
from pipelines.demo.films import GENRES, cast, plot, poster, title
from store import ReelfuseError

FOLDER = "demo"
FILMS = 800
TRAILERS = 90


def create(folder: Path, films: int = FILMS, screened: int = TRAILERS) -> Path:
    """Write the demo into a new or empty folder. A demo that is already there is left as it is."""
    settings = (files(__name__) / project.FILE).read_text(encoding="utf-8")
    path = folder / project.FILE
    if path.exists():
        if not path.read_text(encoding="utf-8").startswith(settings.splitlines()[0]):
            raise ReelfuseError(
                f"{folder} holds another project. Give the demo a new folder: reelfuse demo DIR"
            )
    elif folder.exists() and any(folder.iterdir()):
        raise ReelfuseError(f"{folder} is not empty. Give the demo a new folder: reelfuse demo DIR")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(settings, encoding="utf-8")
    if not (folder / "movies.csv").exists():
        _write_films(folder, films, screened)
    return folder


def _write_films(folder: Path, films: int, screened: int) -> None:
    chance = random.Random(0)
    for media in ("posters", "trailers"):
        (folder / media).mkdir(exist_ok=True)
    rows = []
    for number in range(1, films + 1):
        genres = sorted(chance.sample(list(GENRES), chance.choice([1, 2, 2, 3])))
        # Each genre shows in the plot, on the poster or in both, so neither is enough alone.
        shown = {genre: chance.choice(["plot", "poster", "plot poster"]) for genre in genres}
        told, drawn = ([genre for genre in genres if place in shown[genre]] for place in ("plot", "poster"))
        film = {
            "id": f"{number:04}",
            "title": title(chance),
            "year": str(chance.randint(1950, 2025)),
            "minutes": str(chance.randint(80, 110) + 25 * ("Western" in genres)),
            "cast": "|".join(cast(chance, genres)),
            "plot": plot(chance, told),
            "poster": f"posters/{number:04}.jpg",
            "trailer": f"trailers/{number:04}.mp4" if number <= screened else "",
            "genres": "|".join(genres),
        }
        poster(chance, film["title"], drawn).save(folder / film["poster"], quality=90)
        if film["trailer"]:
            trailers.write(folder / film["trailer"], chance, genres)
        rows.append(film)
    with (folder / "movies.csv").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([rows[0], *(film.values() for film in rows)])
