"""Which layers get which quanters."""

from __future__ import annotations

from typing import Any, NamedTuple

from yuloh import nn
from yuloh.lists import as_list
from yuloh.nn.quant import qat
from yuloh.quantization.factory import QuanterFactory

Factory = QuanterFactory | None


class SingleLayerConfig(NamedTuple):
    activation: Factory
    weight: Factory


class QuantConfig:
    """A layer takes the quanters given for its name, or else for its type, or else those of the layer that holds it.

    The constructor's are those of the whole model.
    """

    def __init__(self, activation: Factory, weight: Factory) -> None:
        self.global_config = SingleLayerConfig(activation, weight) if activation or weight else None
        self.default_qat_layer_mapping: dict[type, type] = {
            nn.Linear: qat.QuantedLinear,
            nn.Conv2D: qat.QuantedConv2D,
            qat.Stub: qat.QuanterStub,
        }
        self.qat_layer_mappings = dict(self.default_qat_layer_mapping)
        self.customized_leaves: list[type] = []
        self._configs: dict[str | type, SingleLayerConfig] = {}

    def add_layer_config(self, layer: Any, activation: Factory = None, weight: Factory = None) -> None:
        """Choose quanters for a layer, or for each of a list."""
        self.add_name_config([each.full_name() for each in as_list(layer)], activation, weight)

    def add_name_config(self, layer_name: Any, activation: Factory = None, weight: Factory = None) -> None:
        """The same, by `full_name()`."""
        self._configs |= dict.fromkeys(as_list(layer_name), SingleLayerConfig(activation, weight))

    def add_type_config(self, layer_type: Any, activation: Factory = None, weight: Factory = None) -> None:
        """The same, by class."""
        self.add_name_config(layer_type, activation, weight)

    def add_qat_layer_mapping(self, source: type, target: type) -> None:
        """Replace each layer of one class by `target(layer, config)`."""
        self.qat_layer_mappings[source] = target

    def add_customized_leaf(self, layer_type: type) -> None:
        """Observe layers of this class as a whole, and not their parts."""
        self.customized_leaves.append(layer_type)

    def _config_for(self, layer: nn.Layer, inherited: SingleLayerConfig | None) -> SingleLayerConfig | None:
        return self._configs.get(layer.full_name()) or self._configs.get(type(layer), inherited)

    def details(self) -> str:
        """The choices so far, one on each line."""
        chosen = {"Global config": self.global_config} | {
            getattr(k, "__name__", k): v for k, v in self._configs.items()
        }
        return "\n".join(f"{name}: {config}" for name, config in chosen.items())

    def __str__(self) -> str:
        return self.details()
