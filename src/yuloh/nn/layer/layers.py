"""The base class of all layers."""

from __future__ import annotations

import itertools
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np

from yuloh.core.conversion import as_tensor
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.names import unique_name
from yuloh.core.parameter import Parameter, convert, move
from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine import is_floating, is_inexact
from yuloh.nn.initializer import Initializer
from yuloh.nn.layer.members import Members
from yuloh.nn.param_attr import new_parameter

__all__ = ["Layer", "Parameter"]

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")

Hook = Callable[..., Any]

# While a `to_static` function runs, what to call in place of the `forward` of the layers that it uses.
stand_ins: ContextVar[dict[Layer, Any] | None] = ContextVar("stand_ins", default=None)


def in_declarative_mode() -> bool:
    """Whether `to_static` is capturing the code that asks."""
    return (recorder := current_mode().recorder) is not None and not recorder.is_static


class HookRemoveHelper:
    """Adds a hook to a layer's table of them, and can take it out again."""

    def __init__(self, hooks: OrderedDict[Any, Hook], hook: Hook, prepend: bool = False) -> None:
        self._hooks = hooks
        self._hook_id = object()  # a count would collide with those in a layer that another process pickled
        hooks[self._hook_id] = hook
        hooks.move_to_end(self._hook_id, last=not prepend)

    def remove(self) -> None:
        self._hooks.pop(self._hook_id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.remove()


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _Helper:
    """Layers written for Paddle ask `self._helper` for the default dtype."""

    @staticmethod
    def get_default_dtype() -> str:
        return numpy_dtype(None).name


class Layer(Members):
    """A part of a network: `forward`, and the parameters, buffers and sublayers that it uses."""

    _helper = _Helper()

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self.training = True
        self._full_name = unique_name(name_scope or _WORD_START.sub("_", type(self).__name__).lower())
        self._dtype = dtype
        self._forward_pre_hooks: OrderedDict[Any, Hook] = OrderedDict()
        self._forward_post_hooks: OrderedDict[Any, Hook] = OrderedDict()
        self._state_dict_hooks: OrderedDict[Any, Hook] = OrderedDict()
        self._hooks_with_kwargs: set[Any] = set()
        self._hooks_always_called: set[Any] = set()

    def full_name(self) -> str:
        """The unique name, such as `linear_0`, with which its parameters' names begin."""
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: Place | str | None = None,
    ) -> Any:
        """A new parameter, or None if `attr` is False. Assigning it to an attribute registers it."""
        return new_parameter(self._full_name, shape, attr, dtype, is_bias, default_initializer, device)

    def create_tensor(
        self, name: str | None = None, persistable: bool | None = None, dtype: DTypeLike = None
    ) -> Tensor:
        """An empty tensor named after this layer, to be assigned to later."""
        tensor = wrap(np.empty(0, numpy_dtype(dtype)))
        tensor.name = f"{self._full_name}.{name}" if name else unique_name(f"{self._full_name}._generated_var")
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """What a subclass computes. Call the layer itself, so that its hooks run too."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._dygraph_call_func(*inputs, **kwargs)
        if (compiled := stand_ins.get()) and self in compiled:
            return compiled[self](*inputs, **kwargs)
        return self.forward(*inputs, **kwargs)

    def _dygraph_call_func(self, /, *inputs: Any, **kwargs: Any) -> Any:
        """`forward` between its hooks."""
        outputs, pending = None, list(self._forward_post_hooks.items())

        def after(key: Any, hook: Hook) -> Any:
            changed = hook(self, inputs, *([kwargs] if key in self._hooks_with_kwargs else []), outputs)
            return outputs if changed is None else changed

        try:
            for key, hook in list(self._forward_pre_hooks.items()):
                if key in self._hooks_with_kwargs:
                    inputs, kwargs = hook(self, inputs, kwargs) or (inputs, kwargs)
                elif (changed := hook(self, inputs)) is not None:
                    inputs = changed if isinstance(changed, tuple) else (changed,)
            compiled = stand_ins.get() or {}
            forward = compiled[self] if self in compiled else self.forward  # noqa: SIM401 - it fills itself in
            outputs = forward(*inputs, **kwargs)
            while pending:
                outputs = after(*pending.pop(0))
            return outputs
        finally:
            for key, hook in pending:
                if key in self._hooks_always_called:
                    outputs = after(key, hook)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs[, kwargs])` before `forward`. What it returns, if anything, replaces them."""
        handle = HookRemoveHelper(self._forward_pre_hooks, hook, prepend)
        if with_kwargs:
            self._hooks_with_kwargs.add(handle._hook_id)
        return handle

    def register_forward_post_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs[, kwargs], outputs)` after `forward`: with `always_call`, even if that raises.

        What it returns, if anything, replaces the outputs.
        """
        handle = HookRemoveHelper(self._forward_post_hooks, hook, prepend)
        if with_kwargs:
            self._hooks_with_kwargs.add(handle._hook_id)
        if always_call:
            self._hooks_always_called.add(handle._hook_id)
        return handle

    register_forward_hook = register_forward_post_hook

    def train(self, mode: bool = True) -> Self:
        """Make dropout, batch normalization and the like behave as in training, here and in all sublayers."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be True or False, got {mode!r}")
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self) -> Self:
        """Make dropout, batch normalization and the like behave as in inference, here and in all sublayers."""
        return Layer.train(self, False)  # an override of `train` may take no argument

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Reset the gradients of the trainable parameters to zeros, or drop them."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Make all the parameters trainable, or freeze them."""
        for parameter in self.parameters():
            parameter.trainable = requires_grad
        return self

    def register_state_dict_hook(self, hook: Hook) -> HookRemoveHelper:
        """Call `hook(state dict)` whenever one is made. What it returns, if anything, replaces it."""
        return HookRemoveHelper(self._state_dict_hooks, hook)

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> dict[str, Any]:
        """The parameters and persistable buffers themselves, by dotted name. Detached, unless `keep_vars`."""
        prefix = structured_name_prefix or prefix
        return self._state_dict_impl(destination, include_sublayers, prefix, False, use_hook, keep_vars)

    def to_static_state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """The state dict, and the buffers that are not persistable too."""
        return self._state_dict_impl(destination, include_sublayers, structured_name_prefix, True, use_hook, keep_vars)

    def _state_dict_impl(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        include_non_persistable_buffer: bool = False,
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        state = OrderedDict() if destination is None else destination
        for name, tensor in itertools.chain(self._parameters.items(), self._buffers.items()):
            is_wanted = include_non_persistable_buffer or name not in self._non_persistable_buffer_names_set
            if tensor is not None and is_wanted:
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                prefix = f"{structured_name_prefix}{name}."
                state = layer._state_dict_impl(state, True, prefix, include_non_persistable_buffer, use_hook, keep_vars)
        for hook in self._state_dict_hooks.values() if use_hook else ():
            state = state if (changed := hook(state)) is None else changed
        return state

    @using_mode(recorder=None)
    def _match_state(
        self, state_dict: Mapping[str, Any], structured: bool
    ) -> tuple[dict[str, tuple[Tensor, Tensor]], dict[str, str], list[str]]:
        """Each tensor with what to load into it, why each of the others cannot be loaded, and the keys left over."""
        pairs, problems, unexpected = {}, {}, dict.fromkeys(state_dict)
        for key, target in self._state_dict_impl(use_hook=False).items():
            source_key = key if structured else target.name
            if (source := state_dict.get(source_key)) is None:
                problems[key] = f"{source_key} is not found in the provided dict"  # PaddleNLP filters on these words
            elif (source := as_tensor(source)).shape != target.shape:
                problems[key] = f"{source_key} has shape {list(source.shape)} instead of {list(target.shape)}"
            else:
                pairs[key] = target, source
                unexpected.pop(source_key, None)
        return pairs, problems, list(unexpected)

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy tensors or arrays into the layer's own, and return the missing keys and the unexpected ones.

        An entry that is absent or has the wrong shape is skipped with a warning.
        """
        pairs, problems, unexpected = self._match_state(state_dict, use_structured_name)
        for key, problem in problems.items():
            warnings.warn(f"Skip loading for {key}: {problem}.", stacklevel=2)
        with using_mode(recorder=None, grad=False):  # once, and not at each run of a program
            for target, source in pairs.values():
                target.set_value(source if source.dtype is target.dtype else source.astype(target.dtype))
        return list(problems), unexpected

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """`set_state_dict`, but if `strict` any mismatch is an error. With `assign`, the given dtypes are kept."""
        pairs, problems, unexpected = self._match_state(state_dict, True)
        if strict and (problems or unexpected):
            reasons = [*problems.values(), *(f"{key} is unexpected" for key in unexpected if key not in problems)]
            raise RuntimeError(f"cannot load the state of {type(self).__name__}: {'; '.join(reasons)}")
        for target, source in pairs.values() if assign else ():
            convert(target, source._spec.dtype)
        return IncompatibleKeys(*Layer.set_state_dict(self, state_dict))

    def _cast_members(self, dtype: DTypeLike, chosen: Callable[[Any], bool], excluded: Any = None) -> Self:
        """Convert the tensors whose dtype is `chosen`, except in layers of the `excluded` classes."""
        dtype = numpy_dtype(dtype)
        excluded = tuple(excluded) if isinstance(excluded, Iterable) else excluded or ()
        for layer in self.sublayers(include_self=True):
            if not isinstance(layer, excluded):
                layer._dtype = dtype.name
                for tensor in [*layer._parameters.values(), *layer._buffers.values()]:
                    if tensor is not None and chosen(tensor._spec.dtype):
                        convert(tensor, dtype)
        return self

    def to(
        self,
        device: Place | str | None = None,
        dtype: DTypeLike = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move the parameters and buffers, or convert them all. They stay the same objects."""
        if isinstance(device, Tensor):
            device, dtype = device.place, device.dtype
        elif dtype is None and _names_a_dtype(device):
            device, dtype = None, device
        if device is not None:
            target = as_place(device).device
            for tensor in (*self.parameters(), *self.buffers()):
                move(tensor, target)
        return self if dtype is None else self._cast_members(dtype, lambda _: True)

    def astype(self, dtype: DTypeLike = None) -> Self:
        """Convert the floating and complex parameters and buffers."""
        if not _names_a_dtype(dtype):
            raise ValueError(f"astype needs a dtype, got {dtype!r}")
        return self._cast_members(dtype, is_inexact)

    def type(self, dst_type: DTypeLike) -> Self:
        return self.to(dtype=dst_type)

    def double(self) -> Self:
        return self._cast_members("float64", is_floating)

    def float(self, excluded_layers: Any = None) -> Self:
        return self._cast_members("float32", is_floating, excluded_layers)

    def half(self) -> Self:
        return self._cast_members("float16", is_floating)

    def float16(self, excluded_layers: Any = None) -> Self:
        return self._cast_members(
            "float16", is_floating, _batch_norms() if excluded_layers is None else excluded_layers
        )

    def bfloat16(self, excluded_layers: Any = None) -> Self:
        return self._cast_members(
            "bfloat16", is_floating, _batch_norms() if excluded_layers is None else excluded_layers
        )

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: int | Place | None = None) -> Self:
        return self.to(device if isinstance(device, Place) else "gpu" if device is None else f"gpu:{device}")

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        settings = self.extra_repr()
        children = [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        if not children and "\n" not in settings:
            return f"{type(self).__name__}({settings})"
        head, lines = ("", [settings, *children]) if "\n" in settings else (settings, children)
        return "\n".join([f"{type(self).__name__}({head}", *lines]).replace("\n", "\n  ") + "\n)"


def _names_a_dtype(spelling: Any) -> bool:
    try:
        numpy_dtype(spelling)
    except TypeError:
        return False
    return spelling is not None


def _batch_norms() -> Any:
    from yuloh.nn import BatchNorm  # which imports this module

    return BatchNorm
