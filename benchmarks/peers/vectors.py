"""VECTORS: times of loading them and of their top 10, from default Parquet and from LanceDB, as JSON."""

import json
import sys
import timeit

import duckdb
import lancedb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

vectors = np.load(sys.argv[1])
query, width = vectors[7], vectors.shape[1]
column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)
pq.write_table(
    table := pa.table({"id": list(map(str, range(len(vectors)))), "vector": column}), "default.parquet"
)
lance = lancedb.connect("lance").create_table("vectors", table)
similarity = f"array_cosine_similarity(vector::FLOAT[{width}], {query.tolist()}::FLOAT[{width}])"
work = {
    "pandas": lambda: np.stack(pd.read_parquet("default.parquet")["vector"]).sum(),
    "lance load": lambda: sum(one.flatten().to_numpy().sum() for one in lance.to_arrow()["vector"].chunks),
    "duckdb": lambda: duckdb.sql(
        f"SELECT id FROM 'default.parquet' ORDER BY {similarity} DESC LIMIT 10"
    ).fetchall(),
    "lance top": lambda: (
        lance.search(query).distance_type("cosine").select(["id", "_distance"]).limit(10).to_arrow()
    ),
}
times = {name: min(timeit.repeat(one, number=1, repeat=3)) for name, one in work.items()}
print(json.dumps(times | {"ids": [one for (one,) in work["duckdb"]()]}))
