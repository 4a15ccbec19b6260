"""Running a model in mixed precision."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from yuloh import engine as E
from yuloh import nn
from yuloh.amp.policy import Policy, takes_effect
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import current_mode, using_mode
from yuloh.lists import as_list

_arguments: ContextVar[dict[str, Any] | None] = ContextVar("auto_cast", default=None)


def _level(level: str, *choices: str) -> str:
    if level.upper() not in choices:
        raise ValueError(f"level must be one of {', '.join(choices)}, got {level!r}")
    return level.upper()


def _half(dtype: DTypeLike) -> E.DType:
    with contextlib.suppress(TypeError):
        if (half := numpy_dtype(dtype.lower() if isinstance(dtype, str) else dtype)) in E.HALVES:
            return half
    raise ValueError(f"dtype must be float16 or bfloat16, got {dtype!r}")


@contextlib.contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    use_promote: bool = True,
) -> Iterator[None]:
    """Run the operators of the white list in `dtype`, and those of the black list in float32.

    Any other takes the widest precision among its inputs. At level "OD" it takes float32 instead, and at "O2"
    without `use_promote` it takes `dtype`. "O2" has a shorter black list, and "O0" casts nothing.
    """
    token = _arguments.set(dict(locals()))
    try:
        policy = None
        if _level(level, "O0", "OD", "O1", "O2") != "O0" and enable:
            lists = custom_white_list or (), custom_black_list or ()
            policy = Policy.of(_half(dtype), level.upper(), use_promote, *lists)
        with using_mode(casting=policy if policy and takes_effect("auto_cast") else None):
            yield
    finally:
        _arguments.reset(token)


def autocast(
    device_type: str | None, dtype: DTypeLike = "float16", enabled: bool = True, cache_enabled: bool = True
) -> contextlib.AbstractContextManager[None]:
    """`auto_cast`, with PyTorch's parameters. The setting is one for all devices, and casts are never cached."""
    return auto_cast(enabled, dtype=dtype)


def amp_state() -> dict[str, Any] | None:
    """The arguments of the innermost `auto_cast`, with which to enter it again."""
    return _arguments.get()


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """Whether operators are being cast. The setting is one for all devices."""
    return current_mode().casting is not None


def get_autocast_dtype(device_type: str | None = None) -> str:
    """The half-precision dtype in force, or else the default one."""
    return policy.dtype.name if isinstance(policy := current_mode().casting, Policy) else "float16"


def _narrow(model: nn.Layer, dtype: E.DType, excluded: list[Any]) -> None:
    batch_norms = nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D, nn.SyncBatchNorm
    norms = *batch_norms, nn.InstanceNorm1D, nn.InstanceNorm2D, nn.InstanceNorm3D, nn.LayerNorm
    kinds = (*norms, *(item for item in excluded if isinstance(item, type)))
    spared = [layer for layer in model.sublayers(include_self=True) if isinstance(layer, kinds) or layer in excluded]
    kept = {id(param) for layer in spared for param in layer.parameters()}
    for param in model.parameters():
        if param._spec.dtype == E.FLOAT32 and id(param) not in kept:
            param._replace_data(param.detach().astype(dtype)._data)


def _save_as(model: nn.Layer, dtype: DTypeLike) -> None:
    def convert(state: dict[str, Any]) -> None:
        for key, tensor in state.items():
            if E.is_floating(tensor._spec.dtype) and tensor._spec.dtype != numpy_dtype(dtype):
                state[key] = tensor.detach().astype(dtype)
                state[key].name = tensor.name

    model.register_state_dict_hook(convert)


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At level "O2", turn the models' parameters to `dtype`, but for those of norms and `excluded_layers`.

    The optimizers then keep float32 master weights, unless `master_weight` is False. With `master_grad`, gradients
    add up in float32. Returns the models, and also the optimizers if there are any.
    """
    half = _half(dtype)
    if strays := [model for model in as_list(models) if not isinstance(model, nn.Layer)]:
        raise TypeError(f"decorate: models must be layers, got {type(strays[0]).__name__}")
    if _level(level, "O1", "O2") == "O2" and takes_effect("decorate"):
        for model in as_list(models):
            _narrow(model, half, as_list(excluded_layers))
            for param in model.parameters() if master_grad else ():
                if param._spec.dtype in E.HALVES and param._node is not None:
                    param._node.widens_grad = True
            if save_dtype is not None:
                _save_as(model, save_dtype)
        for optimizer in as_list(optimizers):
            optimizer._multi_precision = master_weight is not False
            optimizer._prepared.clear()
    return models if optimizers is None else (models, optimizers)


amp_guard, amp_decorate = auto_cast, decorate
get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype
