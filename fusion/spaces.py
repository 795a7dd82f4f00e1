"""The ranges that a search draws options from."""

from typing import NamedTuple


class Between(NamedTuple):
    low: float
    high: float
    log: bool = False


Range = Between | list[int]
