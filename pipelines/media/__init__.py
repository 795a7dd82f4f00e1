"""From a cell that holds a path or a URL to bytes, and from bytes to arrays."""

MAX_BYTES = 256 * 2**20
"""Of what is held in memory: a picture, or a download."""


class BadInput(Exception):
    """One row's input cannot be used. The message goes to the `failures` view, and the run goes on.

    It reads "cause" or "cause: detail", so that rows can be counted by cause.
    """


class Absent(BadInput):
    """The row lacks this modality, as a silent film lacks sound. It gets no vector, and has not failed."""
