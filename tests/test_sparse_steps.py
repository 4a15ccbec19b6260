import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
from paddle import static
from yuloh.program.execution import compiled

OPTIMIZERS = {
    "sgd": (lambda: paddle.optimizer.SGD(0.1), 0),
    "adam": (lambda: paddle.optimizer.Adam(0.1, lazy_mode=True), 1),
}


@pytest.mark.parametrize("make_optimizer, host_operators", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_compiled_lookups_train_as_selected_rows_do(make_optimizer, host_operators):
    """Fetching the table's gradient keeps it as selected rows."""
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), startup := static.Program()):
            attr = paddle.ParamAttr("table", paddle.nn.initializer.Assign(np.sin(np.arange(30.0)).reshape(10, 3)))
            a, b = (
                static.nn.embedding(static.data(name, [-1, 2], "int64"), [10, 3], True, False, padding, attr)
                for name, padding in (("a", 1), ("b", None))
            )
            make_optimizer().minimize((a * b).sin().sum())
    finally:
        paddle.disable_static()

    tables = []
    for fetched in [], ["table@GRAD"]:
        (executor := static.Executor()).run(startup, scope=(scope := static.Scope()))
        for size in 5, 9, 5:
            feed = dict(zip("ab", np.random.default_rng(size).integers(0, 8, (2, size, 2))))
            executor.run(main, feed, fetched, scope=scope)
        tables.append(np.array(scope.find_var("table").get_tensor()))
    assert_allclose(*tables, atol=1e-5)
    assert sum(op.definition.on_host for op in compiled(main.global_block(), []).ops) == host_operators
