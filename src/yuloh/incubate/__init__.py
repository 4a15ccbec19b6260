"""What Paddle offers outside its settled API."""

from yuloh.lazy import lazy_attributes as _lazy_attributes

__getattr__, __dir__ = _lazy_attributes(__name__, dict.fromkeys(["LookAhead", "ModelAverage"], f"{__name__}.optimizer"))
