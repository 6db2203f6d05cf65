from typing import Any

def evaluate(
    form: tuple[int, int],
    plan: int,
    arrays: dict[str, Any],
    parameters: list[Any],
    derivatives: list[Any],
    /,
) -> int: ...
def xla_handler(on_device: bool, last_error: int, /) -> object:
    """A capsule of the handler for XLA's host or CUDA platform, given ofg_last_error."""

def xla_enrol(
    form: tuple[int, int],
    plan: int,
    fields: dict[str, int],
    parameters: list[int],
    derivatives: list[int | None],
    /,
) -> int:
    """The key of a call that has the numbers of XLA's buffers in the place of arrays."""

def xla_forget(key: int, /) -> bool:
    """Ends a key, unless its call is running."""
