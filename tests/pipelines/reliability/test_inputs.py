"""Ordinary inputs that break other tools. Most have their test beside their feature."""

import base64
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from pipelines.media import image, video
from tests.faults import kitchen
from tests.pipelines.test_ui import chromium
from tests.recordings import drifting, record
from tests.services import zipped


def test_two_films_with_one_title_keep_their_own_ids(folder):
    release = {
        "ml/movies.csv": "movieId,title,genres\n1,Twins (1999),Drama\n2,Twins (1999),Horror\n",
        "ml/links.csv": "movieId,imdbId,tmdbId\n2,222,\n1,111,\n",
    }
    folder.write("ml.zip", zipped(release))
    folder.write("reelfuse.toml", '[datasets.films]\nsource = "movielens"\npath = "ml.zip"')
    folder.build()
    assert folder.sql("SELECT genres, imdb_id FROM films") == [
        (["Drama"], "0000111"),
        (["Horror"], "0000222"),
    ]


def test_a_wrong_frame_count_in_the_header_changes_no_frame(folder):
    path = record(folder.path / "a.avi", drifting(1, 0, 12, (64, 64)), codec="mpeg4", options={"qmax": "2"})
    right, content = list(video.frames(str(path), 3)), bytearray(path.read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        at = content.index(chunk) + offset
        assert content[at] == 12
        content[at] = 200
    path.write_bytes(content)
    assert len(right) == 12
    assert np.array_equal(list(video.frames(str(path), 3)), right)


def test_no_vector_that_is_written_is_null_and_every_f1_names_its_average(folder):
    kitchen(folder).write("3.png", "<html>Not found</html>")
    folder.write("4.png", (folder.path / "4.png").read_bytes()[:200])
    folder.build()
    assert list(folder.failures) == ["003", "004"]
    folder.cli("export", "seen", "-o", str(folder.path / "seen.parquet"))
    for file in [*(folder.path / "data/vectors").glob("*/*"), folder.path / "seen.parquet"]:
        assert not pq.ParquetFile(pa.OSFile(str(file))).read()["vector"].null_count
    averages = folder.sql("SELECT DISTINCT metric FROM metrics WHERE label IS NULL AND metric LIKE 'f1%'")
    assert sorted(averages) == [("f1_macro",), ("f1_micro",), ("f1_samples",), ("f1_weighted",)]


DRAW = """async source => {
    const file = await (await fetch(source)).blob();
    const picture = await createImageBitmap(file, {colorSpaceConversion: "none"});
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [picture.width, picture.height];
    const pen = canvas.getContext("2d");
    pen.fillStyle = "white";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(picture, 0, 0);
    return canvas.toDataURL();
}"""


def test_the_real_awkward_pictures_look_as_chromium_shows_them(shared_data):
    """Without colour profiles and gamma, which the models' own loaders ignore too."""
    with chromium() as page:
        for path in sorted((shared_data / "media/images").iterdir()):
            # Chromium ignores a WebP's orientation, so that is held to its twin, which is another encoding.
            shown = path.with_suffix(".jpg") if "orientation" in path.name else path
            drawn = page.evaluate(DRAW, f"data:;base64,{base64.b64encode(shown.read_bytes()).decode()}")
            theirs = Image.open(io.BytesIO(base64.b64decode(drawn.partition(",")[2]))).convert("RGB")
            ours = image.upright(path.read_bytes())
            assert ours.size == theirs.size, path.name
            gap = np.abs(np.asarray(ours, float) - theirs).mean()
            assert gap < (2 if shown == path else 8), path.name
