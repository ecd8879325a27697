"""Reading JSON that a server or an agent's program wrote. It may have any shape, so nothing here raises."""

import json
from contextlib import suppress
from typing import Any


def parse(data: bytes) -> Any:
    """JSON, or None for anything else."""
    with suppress(ValueError, RecursionError):
        return json.loads(data)
    return None


def dig(value: Any, *keys: str | int) -> Any:
    """What is at that path, or None if the value has another shape."""
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return None
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def to_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "[nested too deeply]"
