"""`reelfuse explore`: a map of an embedding in Embedding Atlas, on loopback."""

import errno
import socket
import webbrowser
from contextlib import suppress
from pathlib import Path

import click
import uvicorn

from pipelines.explore.page import Page
from pipelines.explore.server import HOST, application
from pipelines.explore.subject import choose
from pipelines.explore.table import assemble
from pipelines.project import Project, load
from store import ReelfuseError
from store import open as open_store
from store.errors import needing


def serve(project: Project, embedding: str | None, experiment: str | None, port: int, browser: bool) -> None:
    with needing("explore"):
        import embedding_atlas
    store = open_store(project.root)

    def build() -> Page:
        subject = choose(load(project.folder), store, embedding, experiment)
        return Page(subject, assemble(subject))

    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise ReelfuseError(f"Port {port} {why}. Choose another with --port.") from None
    with listener, suppress(KeyboardInterrupt):
        page = build()
        app = application(Path(embedding_atlas.__file__).with_name("static"), page, build)
        address = f"http://{HOST}:{port}"
        click.echo("\n".join([*page.notes, f"The map is at {address}. Ctrl-C stops it."]))
        if browser:
            webbrowser.open(address)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
