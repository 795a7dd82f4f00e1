"""A real S3 server and a real Ray cluster of two nodes, on loopback."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import requests

from tests.pipelines.test_ui import eventually

WEED = Path(__file__).parents[1] / ".venv/seaweedfs/bin/weed"
BUCKET = "tests"


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def seaweedfs(folder):
    """Yields the environment by which a client finds it."""
    services = ("master", "volume", "filer", "s3")
    ports = dict(
        zip([f"{one}.port{kind}" for one in services for kind in ("", ".grpc")], free_ports(8), strict=True)
    )
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0", f"-dir={folder}"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    keys = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "only for tests"}
    endpoint, filer = (f"http://127.0.0.1:{ports[name]}" for name in ("s3.port", "filer.port"))
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(
            [WEED, "server", *options], cwd=folder, env=os.environ | keys, stdout=log, stderr=log
        ) as server,
    ):
        try:
            # To SeaweedFS, a folder in /buckets is a bucket.
            eventually(
                lambda: requests.put(f"{filer}/buckets/{BUCKET}/ready", b"yes" * 999, timeout=30).ok, 60
            )
            eventually(lambda: requests.get(endpoint, timeout=30).status_code, 60)
            yield keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
        finally:
            server.kill()


@contextmanager
def ray_cluster():
    """Two nodes of one core each. Yields the address."""
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 2**28}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        yield cluster.address
    finally:
        ray.shutdown()
        cluster.shutdown()
