from typing import Any

def link_to(last_error: int, context_interrupt: int, /) -> None: ...
def evaluate(
    form: tuple[int, int],
    handles: tuple[int, int],
    arrays: dict[str, Any],
    parameters: list[Any],
    derivatives: list[Any],
    /,
) -> int: ...
def xla_handler(on_device: bool, /) -> object:
    """A capsule of the handler for XLA's host or CUDA platform."""

def xla_enrol(
    form: tuple[int, int],
    handles: tuple[int, int],
    fields: dict[str, int],
    parameters: list[int],
    derivatives: list[int | None],
    /,
) -> int:
    """The key of a call that has the numbers of XLA's buffers in the place of arrays."""

def xla_forget(key: int, /) -> bool:
    """Ends a key, unless its call is running."""
