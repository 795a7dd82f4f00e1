import json
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from store import ReelfuseError
from tests.faults import picture

SETTINGS = 'id = "code"\nlabels = ["genres"]\nsplit = "part"\n'
CLEAN = """\
code,title,rating,genres,part
007,"Amélie, ou le café",8.25,Drama|Comedy,train
010,'Tis the Season,7.5,Comedy,dev
011,Ol' Rockin',,Horror|Drama,test
"""
EXPECTED = [
    ("007", "train", "007", "Amélie, ou le café", 8.25, ["Drama", "Comedy"], "train"),
    ("010", "dev", "010", "'Tis the Season", 7.5, ["Comedy"], "dev"),
    ("011", "test", "011", "Ol' Rockin'", None, ["Horror", "Drama"], "test"),
]
RECORDS = [dict(zip(["code", "title", "rating", "genres", "part"], row[2:], strict=True)) for row in EXPECTED]


def separated(by):
    return CLEAN.replace(",", by).replace(f"{by} ou", ", ou")


def rows_of(folder):
    folder.build()
    return folder.sql("FROM items")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        separated("\t"),
        separated("\t").replace('"', ""),
        "sep=;\n" + separated(";").replace("8.25", "8,25").replace("7.5", "7,5"),
        "My films, 2020\n\n" + CLEAN,
        "My films,,,,\n,,,,\n" + CLEAN,
        CLEAN.replace("train\n", "train\n\n,,,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("code,title", " CODE , Title"),
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace("Drama|Comedy", "Drama;Comedy").replace("Horror|Drama", "Horror; Drama"),
        CLEAN.replace("Horror|Drama", "Horror | drama"),
        CLEAN.replace("Drama|Comedy", '"Drama, Comedy"').replace("Horror|Drama", '"Horror,Drama"'),
        CLEAN.replace("Drama|Comedy", "\"['Drama', 'Comedy']\"").replace(
            "Horror|Drama", '"[""Horror"",""Drama""]"'
        ),
    ],
)
def test_a_csv_as_people_save_it_reads_like_the_clean_one(folder, content):
    assert rows_of(folder.table(content, SETTINGS)) == EXPECTED


def test_json_lines_and_parquet_read_like_the_csv(folder):
    assert rows_of(folder.table("\n".join(map(json.dumps, RECORDS)), SETTINGS, "items.jsonl")) == EXPECTED
    pq.write_table(pa.Table.from_pylist(RECORDS), folder.path / "items.parquet")
    assert rows_of(folder.table(None, SETTINGS, "items.parquet")) == EXPECTED


def test_splits_have_one_spelling_and_a_column_named_split_is_used(folder):
    folder.table("id,Split\n1,Training\n2,val\n3,Validation\n4,TEST\n5,\n")
    assert [split for _, split in rows_of(folder)] == ["train", "dev", "dev", "test", None]


def test_ids_are_text_whatever_their_type_in_the_file(folder):
    assert [row[0] for row in rows_of(folder.table('{"id": 7}\n{"id": "08"}', name="a.jsonl"))] == ["7", "08"]
    assert [row[0] for row in rows_of(folder.table('{"id": 7.0}\n{"id": 8.5}', name="a.jsonl"))] == [
        "7",
        "8.5",
    ]


def test_a_column_is_converted_only_when_nothing_is_lost(folder):
    folder.table(
        'id,zip,big,odd,day,n\n1,01234,12345678901234567890,"1,234",01/02/2024,3\n2,5,1,2,03/04/2024,4\n'
    )
    assert rows_of(folder)[0][2:] == ("01234", "12345678901234567890", "1,234", "01/02/2024", 3)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        *(
            (cells, [1_200_000, 4100])
            for cells in ("1,200,000|4,100", "1.200.000|4.100", "1\xa0200\xa0000|4\xa0100")
        ),
        *((cells, [1200.5, 7]) for cells in ("1,200.5|7", "1.200,5|7")),
        *(
            (cells, [date(2001, 4, 25), date(2010, 2, 1)])
            for cells in (
                *(
                    "25/04/2001|01/02/2010",
                    "4/25/2001|2/1/2010",
                    "25.04.2001|1.2.2010",
                    "2001/04/25|2010/02/01",
                ),
                *("25 Apr 2001|1-Feb-2010", "April 25, 2001|Feb 1, 2010"),
            )
        ),
        *((cells, cells.split("|")) for cells in ("25/04/2001|4/25/2001", "192.168.100.200|10.100.100.100")),
    ],
)
def test_numbers_and_dates_are_read_in_any_spelling_that_has_one_meaning(folder, cells, expected):
    assert [row[2] for row in rows_of(folder.column(cells.split("|")).table(None))] == expected


def test_line_breaks_and_bare_quotes_stay_in_their_cells(folder):
    assert rows_of(folder.table('id,plot\n1,"one\ntwo"\n'))[0][2] == "one\ntwo"
    tsv = folder.table('id\tname\n1\t"Weird" Al\n2\t5" disk\n', name="items.tsv")
    assert [row[2] for row in rows_of(tsv)] == ['"Weird" Al', '5" disk']


def test_awkward_column_names_stay_names(folder):
    folder.table('key,id,"a ""b""; DROP",x.y\n1,other,2,3\n', 'id = "key"').build()
    assert folder.store.sql("FROM items").columns == ["id", "split", "key", "source_id", 'a "b"; DROP', "x.y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("011", "007"), "'007' in column 'code' is in row 2 and again in row 4"),
        (CLEAN.replace("010", ""), "Row 3 has no id"),
        (CLEAN.replace("genres", "genre"), "`labels` names a column 'genres'.*Did you mean 'genre'"),
        (CLEAN.replace("code", "number"), "`id` names a column 'code'.*number, title, rating"),
        (CLEAN.replace("dev", "holdout"), "Row 3 has 'holdout'"),
        (CLEAN.replace("the Season", "the, Season"), "Row 3 has 6 cells, and the header has 5"),
        (CLEAN.replace("the Season", "the\nSeason"), "Row 3 has 2 cells"),
        (CLEAN.replace("'Tis", '"Tis'), "Row 3 cannot be read"),
        (CLEAN.replace("rating", "Title"), "two columns named 'title'"),
        (f"{CLEAN}Total,,15.75,,", "Row 5, the last, looks like a total"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "empty"),
    ],
)
def test_a_faulty_table_is_named_with_its_row_and_the_stored_rows_are_kept(folder, content, message):
    folder.table(CLEAN, SETTINGS).build()
    with pytest.raises(ReelfuseError, match=rf"items\.csv.*{message}"):
        folder.table(content, SETTINGS).build()
    assert folder.sql("FROM items") == EXPECTED
    assert folder.states()["items"].kind == "failed"


def test_another_encoding_can_be_named(folder):
    assert (
        rows_of(folder.table("id,t\n1,Сталкер\n".encode("cp1251"), 'encoding = "cp1251"'))[0][2] == "Сталкер"
    )


JOIN = '''
[datasets.good]
source = "sql"
query = """WITH items AS (FROM items WHERE rating > 0)
SELECT items.*, votes FROM items JOIN Votes USING (id);"""

[datasets.votes]
path = "votes.csv"
'''


def test_a_query_joins_datasets_keeps_their_split_and_follows_their_changes(folder):
    folder.write("votes.csv", "id,votes\n007,5\n011,6\n")
    folder.table(CLEAN, SETTINGS + JOIN).build()
    assert folder.steps["good"].upstream == ["items", "votes"]
    assert folder.sql("SELECT id, split, votes FROM good") == [("007", "train", 5)]
    folder.edit("votes.csv", "007,5", "007,9")
    assert folder.states()["good"].kind == "stale"
    folder.build()
    assert folder.sql("SELECT votes FROM good") == [(9,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT items.* FROM items, items b", "again in row"),
        ("SELECT nope FROM items", "nope"),
        ("FROM item", "no dataset 'item'. Did you mean 'items'"),
        ("DROP TABLE items", "one SELECT"),
        ("FROM good", "read each other"),
        ("SELECT id FROM items, read_text('/nowhere/x.txt')", "disabled by configuration"),
    ],
)
def test_a_faulty_query_is_explained(folder, query, message):
    with pytest.raises(ReelfuseError, match=message):
        folder.table(CLEAN, f'{SETTINGS}[datasets.good]\nsource = "sql"\nquery = "{query}"').build()


def test_labels_that_look_like_a_decimal_comma_stay_labels(folder):
    folder.table('id,tags\n1,"1,2"\n2,"1,10"\n3,1\n', 'labels = ["tags"]')
    assert [row[2] for row in rows_of(folder)] == [["1", "2"], ["1", "10"], ["1"]]


@pytest.mark.parametrize("key", ["10-11-12", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", 10**30 + 1])
def test_json_values_are_not_respelt(folder, key):
    [row] = rows_of(folder.table(json.dumps({"id": key, "other": str(key)}), name="a.jsonl"))
    assert (row[0], row[2]) == (str(key), str(key))


def test_a_signed_url_cannot_be_an_id(folder):
    with pytest.raises(ReelfuseError, match="row 2 is a URL with a password or a token") as error:
        folder.table("id,x\nhttps://a.example/1.jpg?token=s3cr3t,1\n").build()
    assert "s3cr3t" not in str(error.value)


def workbook(folder, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder.path / "items.xlsx")
    return folder.table(None, SETTINGS, "items.xlsx")


SHEET = [list(RECORDS[0]), *([*row[2:5], "|".join(row[5]), row[6]] for row in EXPECTED)]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Films": SHEET},
        {"Notes": [["Read me first"]], "Empty": [], "Films": SHEET},
        {"Films": [[], [None, "My films"], [], *([None, *row] for row in SHEET), [], [None, " "]]},
    ],
)
def test_a_workbook_reads_like_the_csv(folder, sheets):
    assert rows_of(workbook(folder, **sheets)) == EXPECTED


def test_a_workbooks_numbers_dates_and_row_numbers_are_those_that_it_shows(folder):
    rows = [[], ["id", "day", "seen", "plot"], [7, date(2024, 2, 1), True, "one\ntwo"]]
    [row] = rows_of(workbook(folder, Films=rows).table(None, "", "items.xlsx"))
    assert (row[0], *row[2:]) == ("7", date(2024, 2, 1), True, "one\ntwo")
    with pytest.raises(ReelfuseError, match="in row 3 and again in row 4"):
        workbook(folder, Films=[*rows, rows[-1]]).table(None, "", "items.xlsx").build()


def test_of_two_sheets_that_would_do_one_must_be_named(folder):
    with pytest.raises(ReelfuseError, match=r"several sheets.*Old, New"):
        workbook(folder, Old=SHEET[:2], New=SHEET).build()
    assert rows_of(folder.table(None, f'{SETTINGS}sheet = "new"', "items.xlsx")) == EXPECTED
    (folder.path / "reelfuse.toml").unlink()
    assert 'sheet = "New"' in folder.cli("init", str(folder.path / "items.xlsx"))
    with pytest.raises(ReelfuseError, match="cannot be read as a workbook"):
        folder.table(CLEAN, SETTINGS, "items.xlsx").build()


GENRES = ["Horror", "Drama", "Comedy"]
ONE_HOT = f"one_hot = {{ genres = {GENRES} }}"


def one_hot(folder, yes="1", no="0", prefix=""):
    def spread(row):
        return {prefix + genre: yes if genre in row["genres"] else no for genre in GENRES}

    return folder.rows(
        [{k: row[k] for k in list(row)[:3]} | spread(row) | {"part": row["part"]} for row in RECORDS]
    )


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("True", "False"), ("Yes", "no"), ("x", "")]
)
@pytest.mark.parametrize(("prefix", "settings"), [("", ONE_HOT), ("Genres_", ""), ("genres: ", "")])
def test_a_column_for_each_label_reads_like_a_list(folder, yes, no, prefix, settings):
    assert rows_of(one_hot(folder, yes, no, prefix).table(None, SETTINGS + settings)) == EXPECTED


@pytest.mark.parametrize(
    ("settings", "edit", "message"),
    [
        (SETTINGS, "0,1,1", r'no column .genres.*one_hot = { "genres" = \["Horror", "Drama", "Comedy"\] }'),
        (f'id = "code"\nlabels = {GENRES}', "0,1,1", "columns of yes and no.*one_hot"),
        (SETTINGS + ONE_HOT, "0,2,1", "Row 2 has '2' in the label's column 'Drama'"),
        (SETTINGS + ONE_HOT, "0,,1", "Row 2 has nothing in the label's column 'Drama'"),
    ],
)
def test_doubtful_columns_of_labels_are_named(folder, settings, edit, message):
    one_hot(folder).edit("items.csv", "0,1,1", edit)
    with pytest.raises(ReelfuseError, match=message):
        folder.table(None, settings).build()


def test_init_finds_a_column_for_each_label_and_a_row_of_blanks_is_not_labelled(folder):
    one_hot(folder).edit("items.csv", "0,1,1", ",,")
    folder.edit("items.csv", "0,0,1", "0,0,0")
    folder.cli("init", str(folder.path / "items.csv"))
    folder.build()
    assert folder.sql("SELECT labels FROM items") == [(None,), ([],), (["Horror", "Drama"],)]


def test_a_windows_path_finds_its_file(folder):
    folder.write("photos/a b.png", picture(0))
    found = folder.column(["photos/a b.png", "photos\\a b.png", ".\\photos\\a b.png"]).encoded("pixels")
    assert len(found) == 3


def test_a_merged_cell_is_in_each_of_its_rows_and_a_broken_formula_is_named(folder):
    book = openpyxl.Workbook()
    for row in [["My films"], ["id", "studio"], [1, "North"], [2], [3, "#N/A"]]:
        book.active.append(row)
    for cells in ("A1:B1", "B3:B4"):
        book.active.merge_cells(cells)
    book.save(folder.path / "a.xlsx")
    assert [row[2] for row in rows_of(folder.table(None, "", "a.xlsx"))] == ["North", "North", None]
    book.active["B5"] = "#REF!"
    book.save(folder.path / "a.xlsx")
    with pytest.raises(ReelfuseError, match="Row 5 has a formula that gives #REF!"):
        folder.build()


def test_rows_and_vectors_keep_the_tables_order_across_many_row_groups(folder):
    ids = [str(n) for n in range(30_000, 0, -1)]
    folder.write("words.txt", "red 1 2\n")
    folder.rows([{"id": one, "x": f"red {one}", "n": one, "split": "val"} for one in ids])
    assert list(folder.encoded("word2vec", "words.txt")) == ids
    assert [one for (one,) in folder.sql("SELECT id FROM items")] == ids
