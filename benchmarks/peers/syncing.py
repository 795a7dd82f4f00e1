"""TABLE: bring a Pixeltable table with a computed column up to date with a CSV."""

import sys

import pandas as pd
import pixeltable as pxt
from udfs import word_means

rows = pd.read_csv(sys.argv[1], usecols=["id", "plot"], dtype=str)
schema = {"id": pxt.Required[pxt.String], "plot": pxt.String}
table = pxt.create_table("films", schema, primary_key="id", if_exists="ignore")
table.add_computed_column(vector=word_means(table.plot), if_exists="ignore")
known = table.select(table.id, table.plot).collect()
stored = rows["id"].map(dict(zip(known["id"], known["plot"], strict=True)))
if stored.isna().any():
    table.insert(rows[stored.isna()].to_dict("records"))
if (changed := stored.notna() & (stored != rows["plot"])).any():
    table.batch_update(rows[changed].to_dict("records"))
