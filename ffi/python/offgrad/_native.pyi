from typing import Any

def evaluate(
    form: tuple[int, int],
    plan: int,
    arrays: dict[str, Any],
    parameters: list[Any],
    derivatives: list[Any],
    /,
) -> int: ...
