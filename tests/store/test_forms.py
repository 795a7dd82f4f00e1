import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from store import forms, parts
from store.entries import VectorSet
from store.writer import writing

MAKERS = {
    "dense": lambda n: np.full(3, n, np.float32),
    "sequence": lambda n: np.arange(n, n + 2 * (1 + n % 4), dtype=np.float32).reshape(-1, 2),
    "tokens": lambda n: np.arange(n, n + 1 + n % 3),
    "pixels": lambda n: np.arange(n, n + 24, dtype=np.uint8).reshape(2, 4, 3),
    "sparse": lambda n: forms.Sparse(np.array([n % 5, 7]), np.array([n + 1.0, 2]), 9),
}


def plain(row):
    if isinstance(row, forms.Sparse):
        return np.bincount(row.indices, row.values, row.width).tolist()
    return (row.toarray() if hasattr(row, "toarray") else row).tolist()


@pytest.mark.parametrize("kind", MAKERS)
@given(sizes=st.lists(st.integers(1, 7), min_size=1, max_size=3), data=st.data())
def test_any_choice_of_rows_comes_back_in_its_order_across_parts_and_groups(
    tmp_path_factory, kind, sizes, data
):
    root, form = tmp_path_factory.mktemp("store"), forms.form_of(MAKERS[kind](0))
    assert form.kind == kind
    with writing(root) as writer, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "GROUP_ROWS", 3)
        for numbers in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]):
            column = forms.to_arrow(form, [MAKERS[kind](n) for n in numbers])
            writer.add_part(VectorSet(encoder={}, form=form), list(map(str, numbers)), column, "", "")
    [vectors] = writer.manifest.vectors.values()
    wanted = data.draw(st.lists(st.integers(0, sum(sizes) - 1), max_size=12))
    found = parts.gather(root, vectors, pa.chunked_array([list(map(str, wanted))], pa.string()))
    assert [plain(row) for row in found] == [plain(MAKERS[kind](n)) for n in wanted]
