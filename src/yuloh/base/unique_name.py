"""Control over the numbering of layers and parameters."""

from yuloh.utils.unique_name import UniqueNameGenerator, generate, guard, switch

__all__ = ["UniqueNameGenerator", "generate", "guard", "switch"]
