"""Public namespaces hold Paddle's names, and none of the modules that those come from."""

import importlib
from types import ModuleType

import pytest

import paddle


@pytest.mark.parametrize("name", ["paddle", "paddle.tensor", "paddle.nn.functional", "paddle.vision", "paddle.io"])
def test_no_inner_module_leaks(name):
    namespace = importlib.import_module(name)
    modules = {key: item for key, item in vars(namespace).items() if isinstance(item, ModuleType) and key[0] != "_"}
    assert not [key for key, item in modules.items() if item.__name__.removesuffix(f".{key}") != namespace.__name__]


def test_special():
    assert paddle.special.__all__ == ["expm1", "logsumexp", "softmax"]
    assert paddle.special.softmax(paddle.zeros([2]), dim=0).tolist() == [0.5, 0.5]
