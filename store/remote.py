"""A store in a bucket. Each machine works on a whole copy, and the bucket's manifest is the truth.

Files never change, so a commit uploads the new ones and then replaces the manifest, if nobody else has.
"""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from store import buckets, manifest
from store.atomic import replacing
from store.entries import STORED_FILE
from store.errors import ReelfuseError
from store.hashing import hash_bytes, hash_file, hash_values
from store.manifest import Manifest

TRANSFERS = 8
# A younger object that no manifest has named may be one that another machine is about to commit.
ABANDONED = timedelta(days=1)


class Remote:
    def __init__(self, url: str, root: Path) -> None:
        self.url, self._root = url.rstrip("/"), root
        self._agreed = root / ".cache" / f"remote-{hash_values(self.url)}"
        self._tag: str | None = None
        self._uploaded: set[str] = set()

    def pull(self) -> bool:
        """Bring the copy up to the bucket. Returns whether the copy is ahead of it instead."""
        path, theirs = self._root / manifest.FILE, None
        ours = path.read_bytes() if path.exists() else None
        with buckets.reaching(f"{self.url}/{manifest.FILE}") as (client, key), suppress(FileNotFoundError):
            reply = client.get(key)
            self._tag, theirs = reply.meta["e_tag"], bytes(reply.bytes())
        if theirs is None:
            return ours is not None
        self._uploaded = Manifest.parse(theirs, self.url).files()
        agreed = self._agreed.read_text() if self._agreed.exists() else None
        ahead = ours is not None and ours != theirs and hash_bytes(ours) != agreed
        if ahead and hash_bytes(theirs) != agreed:
            raise ReelfuseError(
                f"{self._root} and {self.url} each hold work that the other lacks. "
                "Move one of them away, or name another `store`."
            )
        if not ahead:
            self.fetch(self._uploaded)
            self._keep(theirs)
        return ahead

    def push(self, current: Manifest) -> None:
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        with ThreadPoolExecutor(TRANSFERS) as pool:
            list(pool.map(self.upload, current.files() - self._uploaded))
        with buckets.reaching(f"{self.url}/{manifest.FILE}") as (client, key):
            mode = {"e_tag": self._tag} if self._tag else "create"
            try:
                self._tag = client.put(key, content := current.content(), mode=mode)["e_tag"]
            except (AlreadyExistsError, PreconditionError):
                raise ReelfuseError(
                    f"Another machine has changed {self.url} meanwhile. Run again when it has finished."
                ) from None
        self._keep(content)

    def upload(self, file: str) -> None:
        with buckets.reaching(f"{self.url}/{file}") as (client, key):
            client.put(key, self._root / file)
        self._uploaded.add(file)

    def fetch(self, files: Iterable[str]) -> None:
        """Copy those of the bucket's files that are not here yet."""
        self._uploaded.update(files := list(files))
        with ThreadPoolExecutor(TRANSFERS) as pool:
            list(pool.map(self._download, (file for file in files if not (self._root / file).exists())))

    def collect(self, named: set[str]) -> None:
        """After a commit, delete the store's own objects that it does not name."""
        with buckets.reaching(self.url) as (client, prefix):
            for one in client.list(prefix).collect():
                file = one["path"].removeprefix(prefix).lstrip("/")
                old = file in self._uploaded or datetime.now(UTC) - one["last_modified"] > ABANDONED
                if old and file not in named and re.match(STORED_FILE, file):
                    client.delete(one["path"])
        self._uploaded &= named

    def _download(self, file: str) -> None:
        """A file that is lost or altered there is left out, and so is made again like any lost file."""
        with buckets.reaching(f"{self.url}/{file}") as (client, key), suppress(FileNotFoundError):
            with replacing(path := self._root / file) as draft:
                buckets.download(client, key, draft)
                if hash_file(draft) != path.stem:
                    raise FileNotFoundError
            return
        self._uploaded.discard(file)

    def _keep(self, content: bytes) -> None:
        for path, new in (
            (self._root / manifest.FILE, content),
            (self._agreed, hash_bytes(content).encode()),
        ):
            if not path.exists() or path.read_bytes() != new:
                with replacing(path) as draft:
                    draft.write_bytes(new)
