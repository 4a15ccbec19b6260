"""Putting quanters into a model, and fixing their grids."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any

from yuloh.core.errors import Unmet
from yuloh.nn import Layer
from yuloh.nn.quant.format import ConvertibleQuantedLayer, LinearQuanterDequanter
from yuloh.quantization.config import QuantConfig, SingleLayerConfig
from yuloh.quantization.factory import BaseQuanter


class ObserveWrapper(Layer):
    """A layer, with a quanter for its first input or for its result."""

    def __init__(self, observer: Layer, observed: Layer, observe_input: bool = True) -> None:
        super().__init__()
        self._observer, self._observed, self._observe_input = observer, observed, observe_input

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._observe_input:
            return self._observed(self._observer(inputs[0]), *inputs[1:], **kwargs)
        return self._observer(self._observed(*inputs, **kwargs))


class Quantization:
    def __init__(self, config: QuantConfig) -> None:
        self._config = copy.deepcopy(config)

    def _with_quanters(self, model: Layer, inplace: bool) -> Layer:
        model = model if inplace else copy.deepcopy(model)
        self._insert(model, self._config._config_for(model, self._config.global_config), {})
        return model

    def _insert(self, parent: Layer, inherited: SingleLayerConfig | None, done: dict[Layer, Layer]) -> None:
        """`done` has what became of each layer so far, since one may have several names or parents."""
        for name, layer in list(parent._sub_layers.items()):
            if layer is None:
                continue
            if layer not in done:
                config, done[layer] = self._config._config_for(layer, inherited), layer
                if config and (kind := self._config.qat_layer_mappings.get(type(layer))):
                    done[layer] = kind(layer, config)
                elif layer.sublayers() and type(layer) not in self._config.customized_leaves:
                    self._insert(layer, config, done)
                elif config and config.activation:
                    done[layer] = ObserveWrapper(config.activation._instance(layer), layer)
            setattr(parent, name, done[layer])

    def convert(self, model: Layer, inplace: bool = False, remain_weight: bool = False) -> Layer:
        """The model with each quanter's grid fixed. Weights become their levels, unless `remain_weight` is set."""
        model = model if inplace else copy.deepcopy(model)
        layers = model.sublayers(include_self=True)
        holders = Counter(id(weight) for layer in layers for weight in layer.parameters(include_sublayers=False))
        for layer in layers:
            pairs = layer.weights_to_quanters() if isinstance(layer, ConvertibleQuantedLayer) else []
            weights = {} if remain_weight else {quanter: weight for weight, quanter in pairs}
            for name, quanter in list(layer.named_children()):
                if isinstance(quanter, BaseQuanter):
                    setattr(layer, name, fixed := LinearQuanterDequanter.from_quanter(quanter))
                    if name in weights and fixed._quanter is not None:
                        weight = getattr(layer, weights[name])
                        if holders[id(weight)] > 1:  # the others still need its values, and not its levels
                            setattr(layer, weights[name], weight := copy.deepcopy(weight))
                        weight.set_value(fixed._quanter(weight.detach()))
                        fixed._quanter = None
        return model


class QAT(Quantization):
    """Quantization-aware training: quantize a model, train it, then `convert` it."""

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        if not model.training:
            raise Unmet("(InvalidArgument) QAT.quantize needs a model in training mode; call model.train()")
        return self._with_quanters(model, inplace)


class PTQ(Quantization):
    """Post-training quantization: quantize a model, run it on some data, then `convert` it."""

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        (model := self._with_quanters(model, inplace)).eval()
        return model
