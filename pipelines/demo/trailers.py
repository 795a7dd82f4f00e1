"""Synthetic trailers, in which a genre is a shape, the way that it drifts, and a note."""

import random
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from pipelines.demo.films import GENRES

SIDE, SECONDS, FRAME_RATE, SAMPLE_RATE = 128, 2, 6, 16_000


def write(path: Path, chance: random.Random, genres: list[str]) -> None:
    numbers = [list(GENRES).index(genre) for genre in genres]
    times = np.arange(SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    notes = [np.sin(2 * np.pi * 220 * 1.5**number * chance.uniform(0.97, 1.03) * times) for number in numbers]
    shapes = [
        (GENRES[genre], complex(chance.randrange(SIDE), chance.randrange(SIDE)), 3 * np.exp(1j * number))
        for genre, number in zip(genres * 6, numbers * 6, strict=True)
    ]
    with av.open(path, "w") as file:
        video = file.add_stream("mpeg4", FRAME_RATE, width=SIDE, height=SIDE)
        sound = file.add_stream("aac", SAMPLE_RATE, layout="mono")
        for step in range(SECONDS * FRAME_RATE):
            picture = Image.new("RGB", (SIDE, SIDE), "midnightblue")
            for genre, start, drift in shapes:
                place = start + step * drift
                circle = (place.real % SIDE, place.imag % SIDE, 9)
                ImageDraw.Draw(picture).regular_polygon(circle, genre.sides, fill=genre.colour)
            file.mux(video.encode(av.VideoFrame.from_image(picture)))
        samples = av.AudioFrame.from_ndarray(np.array([0.2 * sum(notes)], np.float32), "fltp", "mono")
        samples.sample_rate = SAMPLE_RATE
        file.mux([*sound.encode(samples), *sound.encode(), *video.encode()])
