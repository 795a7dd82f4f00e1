"""A film dataset's datasheet, in Markdown, beside the figures of Arevalo et al. (2017)."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pipelines.films.genres import GENRES
from pipelines.markdown import markdown_table, plain
from store import Store
from store.quoting import identifier
from store.reader import records

WORDS = r"len(string_split_regex(trim(plot), '\s+'))"
# What is measured, the SQL for it, and the paper's figure.
FIGURES = [
    ("films", "count(*)", "25,959"),
    ("train", "count_if(split = 'train')", "15,552"),
    ("dev", "count_if(split = 'dev')", "2,608"),
    ("test", "count_if(split = 'test')", "7,799"),
    ("genres", "len(list_distinct(flatten(list(genres))))", "23"),
    ("genres per film", "avg(len(genres))", "2.48"),
    ("words per plot", f"avg({WORDS})", "92.5"),
    ("words in the longest plot", f"max({WORDS})", "1,431"),
    ("films without a plot", "count(*) - count(plot)", "0"),
    ("films without a poster", "count(*) - count(poster)", "0"),
]
# Films of each genre among the published dev split's 2,608, in the order of GENRES.
PUBLISHED_DEV = "351 278 105 144 873 382 219 1401 172 186 34 118 275 100 85 209 548 193 48 64 512 128 72"
PUBLISHED_DEV_FILMS = 2608
EXAMPLES = 10

SUCCESSOR = """\
This is a successor to MM-IMDb, not a copy. **Do not rank its scores against published ones.**
It differs in that:

- its plots are Wikipedia's plot sections, which are longer and tell the ending, or else OMDb's;
- its posters are today's, and Wikipedia's are small and sometimes a still or a cover;
- its genres are IMDb's of today, completed from MovieLens and Wikidata where IMDb's files stop at three;
- it has other films, and another split for any that the published split does not cover."""
PUBLISHED = "From an MM-IMDb archive. Scores compare with published ones if the counts below agree."


def write(store: Store, name: str, steps: Mapping[str, str]) -> str:
    """`steps` gives each dataset that leads to this one, itself last, with its source's terms."""
    sheet = _Sheet(store, identifier(name))
    crawled = sheet.one("count_if(sources NOT LIKE '%\"mmimdb\"%')")
    waiting = [
        f"**Unfinished.** {step}: {plain(why)}"
        for step in steps
        if (why := store.manifest.datasets[step].waiting)
    ]
    sections = {
        "Beside the paper": sheet.figures(),
        "Genres": sheet.genres(),
        "Genres that occur together": sheet.co_occurrence(),
        "Plot lengths, in words": sheet.spread({"words": WORDS}),
        "Poster sizes, in pixels": sheet.spread({"width": "poster_width", "height": "poster_height"}),
        "Coverage at each step": markdown_table([_coverage(store, step) for step in steps], cell=400),
        "Where each field came from": sheet.provenance(),
        "Films that are in more than one split": sheet.duplicates(),
        "Terms": "\n".join(f"- **{step}**: {terms}" for step, terms in steps.items() if terms),
    }
    parts = [f"# Datasheet: {name}", *waiting, SUCCESSOR if crawled else PUBLISHED]
    return (
        "\n\n".join(parts + [f"## {title}\n\n{text or 'None.'}" for title, text in sections.items()]) + "\n"
    )


class _Sheet:
    def __init__(self, store: Store, table: str) -> None:
        self.store, self.table = store, table
        self.by_genre = f"(SELECT id, split, unnest(genres) AS genre FROM {table})"

    def one(self, aggregate: str) -> Any:
        return self.store.sql(f"SELECT {aggregate} FROM {self.table}").fetchall()[0][0]

    def rows(self, query: str) -> list[dict[str, Any]]:
        return records(self.store.sql(query))

    def figures(self) -> str:
        return markdown_table(
            [{"figure": what, "here": _shown(self.one(sql)), "paper": paper} for what, sql, paper in FIGURES]
        )

    def genres(self) -> str:
        counts = Counter(self.store.sql(f"SELECT genre, split FROM {self.by_genre}").fetchall())
        films, rows = self.one("count(*)"), []
        for genre, published in sorted(
            zip(GENRES, map(int, PUBLISHED_DEV.split()), strict=True), key=lambda pair: -pair[1]
        ):
            here = {split: counts[genre, split] for split in ("train", "dev", "test")}
            shares = {
                "share": sum(here.values()) / films,
                "share of MM-IMDb's dev films": published / PUBLISHED_DEV_FILMS,
            }
            rows.append(
                {"genre": genre, **here, **{title: f"{share:.1%}" for title, share in shares.items()}}
            )
        return markdown_table(rows)

    def co_occurrence(self) -> str:
        pairs = self.store.sql(
            f"SELECT a.genre, b.genre FROM {self.by_genre} a JOIN {self.by_genre} b USING (id)"
        )
        both = Counter(pairs.fetchall())
        return markdown_table([{"films": a, **{b: both[a, b] for b in GENRES}} for a in GENRES])

    def spread(self, measures: dict[str, str]) -> str:
        points = {"least": 0, "5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95, "most": 1}
        found = {
            what: self.one(f"quantile_disc({sql}, {list(points.values())})") for what, sql in measures.items()
        }
        return markdown_table(
            [
                {"of": what, **dict(zip(points, values, strict=True))}
                for what, values in found.items()
                if values
            ]
        )

    def provenance(self) -> str:
        kind = "MAP(VARCHAR, STRUCT(source VARCHAR, date VARCHAR)[])"
        fields = f"SELECT unnest(map_entries(sources::JSON::{kind}), recursive := true) FROM {self.table}"
        origins = f"SELECT key AS field, unnest(value, recursive := true) FROM ({fields})"
        columns = "field, source, count(*) AS films, min(date) AS earliest, max(date) AS latest"
        return markdown_table(self.rows(f"SELECT {columns} FROM ({origins}) GROUP BY ALL ORDER BY ALL"))

    def duplicates(self) -> str:
        rows = []
        for same, key in {
            "plot": "lower(trim(plot))",
            "poster": "poster",
            "title and year": "lower(title) || year",
        }.items():
            films = "list(id || ' in ' || split ORDER BY id) AS films"
            groups = self.rows(
                f"SELECT {films} FROM {self.table} WHERE {key} NOT NULL "
                f"GROUP BY {key} HAVING min(split) <> max(split) ORDER BY 1"
            )
            examples = "; ".join(" = ".join(group["films"][:4]) for group in groups[:EXAMPLES])
            rows.append(
                {"same": same, "films": sum(len(group["films"]) for group in groups), "such as": examples}
            )
        return markdown_table(rows, cell=1000)


def _coverage(store: Store, name: str) -> dict[str, object]:
    """A step's rows, and how many have each column that some lack."""
    dataset = store.manifest.datasets[name]
    columns = [column for column in dataset.columns if column not in ("id", "split")] or ["id"]
    filled = (f"count_if({identifier(column)}::VARCHAR NOT IN ('', '[]'))" for column in columns)
    [counts] = store.sql(f"SELECT {', '.join(filled)} FROM {identifier(name)}").fetchall()
    partial = [
        f"{column} {count or 0:,}"
        for column, count in zip(columns, counts, strict=True)
        if count != dataset.rows
    ]
    return {
        "step": name,
        "rows": f"{dataset.rows:,}",
        "dropped": dataset.dropped,
        "columns with gaps, and their filled rows": ", ".join(partial),
    }


def _shown(value: float | None) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else f"{value or 0:,}"
