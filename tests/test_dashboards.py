import sys
from unittest import mock

import paddle


def test_dashboards_get_each_step_and_each_evaluation(monkeypatch):
    visualdl, wandb = mock.Mock(), mock.Mock(run=None)
    monkeypatch.setitem(sys.modules, "visualdl", visualdl)
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    model = paddle.Model(paddle.nn.Linear(2, 1))
    model.prepare(paddle.optimizer.SGD(0.1, model.parameters()), paddle.nn.MSELoss())
    data = paddle.io.TensorDataset([paddle.ones([4, 2]), paddle.ones([4, 1])])
    callbacks = [paddle.callbacks.VisualDL("log"), paddle.callbacks.WandbCallback("demo")]
    model.fit(data, data, batch_size=2, verbose=0, callbacks=callbacks)

    writer, run = visualdl.LogWriter.return_value, wandb.init.return_value
    written = [call.kwargs for call in writer.add_scalar.call_args_list]
    assert [(row["tag"], row["step"]) for row in written] == [("train/loss", 0), ("train/loss", 1), ("eval/loss", 0)]
    assert [call.args[0] for call in run.log.call_args_list] == [{row["tag"]: row["value"]} for row in written]
    assert writer.close.call_count == run.finish.call_count == wandb.init.call_count == 1
