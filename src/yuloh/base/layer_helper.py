"""What layer functions are built with."""

from yuloh.static.layer_helper import LayerHelper

__all__ = ["LayerHelper"]
