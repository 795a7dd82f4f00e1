"""`reelfuse ui`: Dagster's web server and daemon, on loopback, reloaded when the project file is saved."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import dagster as dg
import watchfiles
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

from pipelines.assets.history import close_killed_runs, home
from pipelines.assets.schedule import NAME, SCHEDULE_TAG
from pipelines.assets.tables import KINDS
from pipelines.project import FILE, Project, load
from store import ReelfuseError

HOST = "127.0.0.1"
LOCATION = "reelfuse"
OPEN_GROUPS = ",".join(f"global@global:{group}" for group in KINDS)
WORKSPACE = (
    f"load_from: [{{python_module: {{module_name: pipelines.definitions, location_name: {LOCATION}}}}}]\n"
)


def serve(project: Project, port: int, browser: bool) -> None:
    if _answers(port):
        raise ReelfuseError(f"Port {port} is in use. Choose another with --port.")
    folder = home(project)
    with dg.DagsterInstance.from_config(str(folder)) as instance:
        # The schedule would wait for ever for a run that ended with the last server.
        close_killed_runs(instance, {SCHEDULE_TAG: NAME})
    log = folder / "ui.log"
    environment = {**os.environ, "DAGSTER_HOME": str(folder), "REELFUSE_PROJECT": str(project.folder)}
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "--host",
        HOST,
        "--port",
        str(port),
        "-w",
        "workspace.yaml",
    ]
    # A script's background job ignores SIGINT. Dagster would inherit that, and then ignore SIGTERM too.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)

    click.echo(f"Starting Dagster, with its log in {log}")
    with (
        _workspace() as empty,
        log.open("wb") as output,
        subprocess.Popen(command, cwd=empty, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                address = f"http://{HOST}:{port}/asset-groups"
                click.echo(f"The UI is at {address}. Ctrl-C stops it.")
                if browser:
                    webbrowser.open(f"{address}?expanded={OPEN_GROUPS}")
                _reload_on_save(project.folder, port, server)
            raise ReelfuseError(f"Dagster stopped. See {log}")
        except KeyboardInterrupt:
            click.echo("Stopping")
        finally:
            server.terminate()


@contextmanager
def _workspace() -> Iterator[str]:
    """Dagster imports from where it is started, so that is not the project's folder or the store's."""
    with tempfile.TemporaryDirectory(prefix="reelfuse-") as folder:
        Path(folder, "workspace.yaml").write_text(WORKSPACE, encoding="utf-8")
        yield folder


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _reload_on_save(folder: Path, port: int, server: subprocess.Popen[bytes]) -> None:
    """Settings are code versions, so it takes a reload for the UI to show an edited one as stale."""
    for changes in watchfiles.watch(folder, recursive=False, yield_on_timeout=True, rust_timeout=1000):
        if server.poll() is not None:
            return
        if any(Path(path).name == FILE for _, path in changes):
            try:
                load(folder)
                DagsterGraphQLClient(HOST, port).reload_repository_location(LOCATION)
                click.echo(f"Reloaded {FILE}")
            except (ReelfuseError, DagsterGraphQLClientError) as error:
                click.echo(f"Not reloaded. {error}", err=True)
