"""The type, default and limits of an operator's attribute."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection
from typing import Any

from yuloh.core.conversion import plain
from yuloh.core.dtype import BY_NAME, TYPE_CODES, numpy_dtype
from yuloh.core.mode import Live, using_mode
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.engine.sizes import Size
from yuloh.program.ir import OpDesc

_DTYPES = {code: BY_NAME[name].numpy for name, code in TYPE_CODES.items()} | {-1: None}
_ACCEPTED: dict[type, tuple[type, ...]] = {bool: (bool, int), int: (int, bool), float: (float, int, bool), str: (str,)}


@dataclasses.dataclass(frozen=True)
class Attribute:
    """See `attribute`."""

    kind: type
    is_list: bool
    default: Any  # None if it is required
    to: str | None = None
    slots: str = ""
    within: tuple[float, float] | None = None
    among: Collection[Any] = ()
    check: Callable[[Any], Any] | None = None

    def initial(self, op: OpDesc) -> Any:
        return self.default

    def stored(self, name: str, item: Any) -> Any:
        """A value as a program keeps it, if it is allowed."""
        if isinstance(item, Tensor) and (not self.is_list or not item.ndim) and item.size == 1:
            item = item.item()
        if isinstance(item, Tensor) and item.ndim > 1:  # Paddle stacks sizes that are vectors of one
            item = item._data.ravel()
        item = plain(item)
        if isinstance(item, tuple) and not self.is_list:
            raise TypeError(f"attribute {name} must be one {self.kind.__name__}, got {list(item)}")
        items = tuple(self._element(name, part) for part in (item if isinstance(item, tuple) else [item]))
        item = items if self.is_list else items[0]
        if self.check and not self.check(item):
            raise ValueError(f"attribute {name} cannot be {item!r}")
        return item

    def _element(self, name: str, item: Any) -> Any:
        if isinstance(item, Size) and self.kind is int:
            return item
        if not isinstance(item, _ACCEPTED[self.kind]):
            raise TypeError(f"attribute {name} takes {self.kind.__name__} values, got {item!r}")
        if self.within and isinstance(item, int | float) and not self.within[0] <= item <= self.within[1]:
            raise IndexError(f"attribute {name} must lie in {list(self.within)}, got {item}")
        if self.among and item not in self.among:
            raise ValueError(f"attribute {name} must be {' or '.join(map(repr, self.among))}, got {item!r}")
        return item if self.kind in (float, item.__class__) else self.kind(item)  # a float would round a large integer

    def argument(self, name: str, item: Any) -> Any:
        """A value as the formula gets it."""
        return self.stored(name, item)


def attribute(default: Any, /, **settings: Any) -> Any:
    """An attribute with a default, or a required one given as its type, such as `int` or `list[float]`.

    An empty list is of `kind`, by default int. `to` is the formula's parameter, where that has another name. `slots`
    are the inputs that may give the value instead, in order of precedence and with `*` after a list of tensors.
    A value must be `within` two bounds, be `among` some choices, and pass `check`.
    """
    if isinstance(default, Attribute):
        return dataclasses.replace(default, **settings)
    if isinstance(default, list | tuple):
        kind = settings.pop("kind", type(default[0]) if default else int)
        return Attribute(kind, True, tuple(default), **settings)
    if callable(default):
        kinds = getattr(default, "__args__", ())
        return Attribute(kinds[0] if kinds else default, bool(kinds), None, **settings)
    return Attribute(type(default), False, default, **settings)


class _DType(Attribute):
    def stored(self, name: str, item: Any) -> Any:
        code = item if isinstance(item, int) else TYPE_CODES[numpy_dtype(item).name]
        if code not in _DTYPES:
            raise ValueError(f"attribute {name} is {code}, which is not the code of a dtype")
        return code

    def argument(self, name: str, item: Any) -> Any:
        return _DTYPES[self.stored(name, item)]


def dtype_code(default: str | None = "float32", **settings: Any) -> Any:
    """A dtype, kept as the number that Paddle's files give it. The formula gets None for -1."""
    return _DType(int, False, -1 if default is None else TYPE_CODES[default], **settings)


class _Whole(Attribute):
    def argument(self, name: str, item: Any) -> Any:
        if not isinstance(item, Tensor) or item.size != 1:
            raise TypeError(f"input {self.slots} must be a variable with one element")
        return item


def tensor_in(slot: str) -> Any:
    """An input whose element decides a shape, and whose dtype matters too. The formula gets the tensor."""
    return _Whole(float, False, None, slots=slot)


class _FreshSeed(Attribute):
    def initial(self, op: OpDesc) -> Any:
        with using_mode(recorder=op.block.program.recorder):
            return next_seed()

    def stored(self, name: str, item: Any) -> Any:
        return item if isinstance(item, Live | Value) else super().stored(name, item)


# No attribute of Paddle's, but a seed that is drawn anew at each run.
FRESH_SEED: Any = _FreshSeed(int, False, 0)

# These steer Paddle's own kernels and tools, or repeat what the inputs say.
_INERT = re.compile(
    r"op_\w+|use_(mkldnn|onednn|cudnn|gpudnn|quantizer|addto)|(mkldnn|onednn|[xy])_data_(type|format)|with_quant_attr"
    r"|[Ss]cale_(in|in_eltwise|out|weights|x|y)|force_(cpu|fp32_output)|place(_type)?|exhaustive_search|is_test|name"
    r"|workspace_size_MB|\w+_threshold|struct_name|stop_gradient|in_dtype|infer_flags|multi_precision|inplace"
    r"|fuse_(alpha|beta)|deterministic|rng_name|remote_prefetch|is_(sparse|distributed)|grad_inplace|trainer_id|slot"
    r"|epmap|height_sections|table_names|entry(_config)?|table_class|min_row_size_to_use_multithread"
)
# These ask for a fused kernel, which would change the result.
_FUSING = re.compile(r"fused?_\w+")


def check_extra(name: str, item: Any, known: Collection[str]) -> None:
    """Refuse an attribute that an operator does not declare, unless it cannot change the result."""
    if not (_INERT.fullmatch(name) or (_FUSING.fullmatch(name) and not item)):
        raise ValueError(f"there is no attribute {name!r}, only {sorted(known)}")
