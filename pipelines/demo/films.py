"""Synthetic titles, casts, plots and posters, in which a genre is a kind of event and a kind of shape."""

import random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 200, 280


class Genre(NamedTuple):
    colour: str
    sides: int
    events: str


GENRES = {
    "Comedy": Genre(
        "gold", 24, "bungles a ridiculous prank|is mistaken for a famous clown|ruins a party with a goat"
    ),
    "Crime": Genre(
        "white", 4, "plans a bank robbery|is hunted by a weary detective|launders money for the mob"
    ),
    "Horror": Genre(
        "red", 3, "wakes a vengeful ghost|is stalked through a cursed house|finds a demon in the cellar"
    ),
    "Romance": Genre(
        "hotpink", 5, "falls for an old rival|writes love letters in secret|courts a shy neighbour"
    ),
    "Sci-Fi": Genre("cyan", 6, "pilots a starship to Mars|builds a robot that dreams|meets an alien envoy"),
    "Western": Genre(
        "lime", 8, "drives cattle across the prairie|duels an outlaw at noon|becomes a frontier sheriff"
    ),
}
ADJECTIVES = ["Quiet", "Last", "Hidden", "Distant", "Restless", "Young", "Stubborn", "Lonely", "Second"]
NOUNS = ["Harbour", "Summer", "Promise", "Road", "Letter", "Garden", "Winter", "Bridge", "Signal", "Hour"]
PEOPLE = ["teacher", "mechanic", "nurse", "pianist", "baker", "student", "tailor", "courier", "librarian"]
EVERYDAY = ["moves to a new town", "loses a job", "returns home", "inherits a shop", "misses the last train"]


def title(chance: random.Random) -> str:
    return f"The {chance.choice(ADJECTIVES)} {chance.choice(NOUNS)}"


def cast(chance: random.Random, genres: list[str]) -> list[str]:
    """Each genre has a troupe with a surname of its own, and one player may be from anywhere."""
    surnames = [*(NOUNS[list(GENRES).index(genre)] for genre in genres), chance.choice(NOUNS)]
    return [f"{chance.choice('ABCD')}. {surname}" for surname in surnames]


def plot(chance: random.Random, genres: list[str]) -> str:
    events = [chance.choice(EVERYDAY), *(chance.choice(GENRES[genre].events.split("|")) for genre in genres)]
    chance.shuffle(events)
    return f"A {chance.choice(ADJECTIVES).lower()} {chance.choice(PEOPLE)} {', then '.join(events)}."


def poster(chance: random.Random, name: str, genres: list[str]) -> Image.Image:
    picture = Image.new("RGB", (WIDTH, HEIGHT), tuple(chance.randint(10, 60) for _ in range(3)))
    draw = ImageDraw.Draw(picture)
    for genre in genres * 4:
        circle = (chance.randint(25, WIDTH - 25), chance.randint(60, HEIGHT - 60), chance.randint(14, 28))
        draw.regular_polygon(circle, GENRES[genre].sides, chance.randint(0, 90), GENRES[genre].colour)
    draw.text((WIDTH / 2, HEIGHT - 20), name, "silver", ImageFont.load_default(16), "mm")
    return picture
