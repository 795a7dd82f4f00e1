"""What a project's definitions are called: alone in `reelfuse ui`, or among a deployment's own."""

from dataclasses import dataclass

import dagster as dg

from pipelines.project import FILES_SUFFIX
from pipelines.steps import Step


@dataclass(frozen=True)
class Placement:
    prefix: tuple[str, ...] = ()
    """Empty for a project alone."""

    @property
    def deployed(self) -> bool:
        return bool(self.prefix)

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, name])

    def name(self, word: str) -> str:
        """For a group, op, job, sensor or schedule."""
        return "__".join([*self.prefix, word])

    def files_key(self, step: Step) -> dg.AssetKey:
        return self.key(step.name + FILES_SUFFIX)

    def feeder(self, step: Step) -> dg.AssetKey | None:
        """The deployment's asset that a dataset names. Alone, a stand-in that cannot be one of ours."""
        source = step.project.datasets.get(step.name)
        if not source or not source.asset:
            return None
        key = dg.AssetKey.from_user_string(source.asset)
        return key if self.deployed else key.with_prefix("deployment")
