"""The layers, in the modules where Paddle keeps them."""

from typing import Any as _Any


def __getattr__(name: str) -> _Any:
    """Any layer, as well."""
    from yuloh import nn

    if not isinstance(found := vars(nn).get(name), type):
        raise AttributeError(f"module 'paddle.nn.layer' has no attribute {name!r}")
    return found
