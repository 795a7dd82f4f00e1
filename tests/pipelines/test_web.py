import hashlib
import random
import time
from itertools import pairwise

import pytest

from pipelines.concurrency import map_ahead
from pipelines.web import transfers
from pipelines.web.client import Client
from pipelines.web.errors import NotNow
from store import ReelfuseError
from tests.services import Handler

CONTENT = random.Random(0).randbytes(1_000_000)
MD5 = hashlib.md5(CONTENT).hexdigest()


def test_threads_and_retries_together_stay_under_the_rate_limit(services):
    """A busy machine can only make the span longer, so this cannot fail by noise."""
    services.overrides["/images"] = lambda _: len(services.log) % 3 == 0 and (500, b"")
    with Client(per_minute=3000, contact="me@example.org") as client:
        started = time.monotonic()
        list(
            map_ahead(lambda n: client.content(f"{services.address}/images/wiki/1?{n}", 2**20), range(30), 8)
        )
    assert len(services.log) > 35
    assert all(moment - started >= n * 0.02 for n, moment in enumerate(services.times("/")))
    assert "me@example.org" in services.log[0][2]["User-Agent"]


def test_retry_after_is_waited_out_unless_it_is_very_long(services):
    services.overrides["/images"] = lambda _: len(services.log) == 1 and (429, b"", {"Retry-After": "1"})
    with Client() as client:
        client.content(f"{services.address}/images/wiki/1", 2**20)
        assert [b - a >= 1 for a, b in pairwise(services.times("/"))] == [True]
        services.overrides["/images"] = lambda _: (429, b"", {"Retry-After": "86400"})
        with pytest.raises(NotNow, match="pause"):
            client.content(f"{services.address}/images/wiki/1", 2**20)


@pytest.fixture
def url(services):
    services.files["/big.bin"] = CONTENT
    return f"{services.address}/big.bin"


def break_halfway(services, url, root, monkeypatch):
    """One cut reply, and then a host that is gone."""
    send = Handler.send
    with monkeypatch.context() as patch:
        patch.setattr(Handler, "send", lambda self, *reply, cut=False: send(self, *reply, cut=True))
        services.overrides["/big"] = lambda _: len(services.log) > 1 and (503, b"")
        with pytest.raises(ReelfuseError, match=r"/big\.bin: HTTP 503.*`path`"):
            transfers.fetch(root, url)
    services.overrides.clear()


def test_a_broken_download_names_the_url_and_resumes(services, url, tmp_path, monkeypatch):
    break_halfway(services, url, tmp_path, monkeypatch)
    assert transfers.fetch(tmp_path, url, MD5).read_bytes() == CONTENT
    assert int(services.log[-1][2]["Range"].removeprefix("bytes=").rstrip("-")) > 400_000
    assert len(list(tmp_path.rglob("*.*"))) == 1


def test_a_file_that_changed_meanwhile_is_not_spliced(services, url, tmp_path, monkeypatch):
    break_halfway(services, url, tmp_path, monkeypatch)
    services.files["/big.bin"] = CONTENT[::-1]
    assert transfers.fetch(tmp_path, url).read_bytes() == CONTENT[::-1]


def test_a_download_that_was_whole_but_not_yet_checked_is_finished(url, tmp_path):
    (tmp_path / "downloads").mkdir()
    transfers.stored_at(tmp_path, url).with_suffix(".bin.part").write_bytes(CONTENT)
    assert transfers.fetch(tmp_path, url, MD5).read_bytes() == CONTENT


def test_a_wrong_checksum_discards_the_download(url, tmp_path):
    with pytest.raises(ReelfuseError, match="does not have the MD5"):
        transfers.fetch(tmp_path, url, "0" * 32)
    assert list(tmp_path.rglob("*.*")) == []
