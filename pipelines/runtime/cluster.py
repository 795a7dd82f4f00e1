"""A Ray cluster as a `map`. Ray schedules the calls, and repeats those whose worker dies."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from store import ReelfuseError
from store.errors import needing

RETRIES = 3


class Cluster:
    def __init__(self, address: str) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        with needing("ray"):
            import ray
        if not ray.is_initialized():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except ConnectionError as error:
                raise ReelfuseError(
                    f"No Ray cluster answers at '{address}'. Check `address`. ({error})"
                ) from None
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise ReelfuseError(f"The Ray cluster at '{address}' has no node with a CPU.")
        # A call uses all of its node's cores, or one GPU.
        gpus, cores = sum(int(node.get("GPU", 0)) for node in nodes), int(min(node["CPU"] for node in nodes))
        self._needs = {"num_gpus": 1, "num_cpus": 1} if gpus else {"num_cpus": cores}
        self.width = gpus or sum(int(node["CPU"]) // cores for node in nodes)

    def __call__(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
    ) -> Iterator[Any]:
        """`function(shared, item)` for each item, in the order in which they end. Few are taken ahead."""
        import ray

        # Left alone, Ray ends a process that has used a GPU after each call, and its model with it.
        remote = ray.remote(max_retries=RETRIES, max_calls=0, **self._needs)(function)
        common, running = ray.put(shared), list[Any]()

        def finished() -> Any:
            [done], running[:] = ray.wait(running)
            try:
                return ray.get(done)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, ReelfuseError | OSError):
                    raise ReelfuseError(f"On a Ray worker: {error.cause}") from None
                raise
            except ray.exceptions.RayError as error:
                raise ReelfuseError(
                    f"Ray gave up after {RETRIES} more tries. What is finished is kept. {error}"
                ) from None

        try:
            for item in items:
                running.append(remote.remote(common, item))
                if len(running) > self.width:
                    yield finished()
            while running:
                yield finished()
        finally:
            for call in running:
                ray.cancel(call)
