"""A full disk or a kill in the middle of each kind of save."""

import errno
import resource
import signal

import numpy as np
import pytest
from processes import forked

import paddle
from paddle import nn, static
from yuloh.distributed.ps import checkpoint as tables
from yuloh.formats.files import all_or_none


def network(width):
    return nn.Sequential(nn.Linear(width, 30), nn.Tanh(), nn.Linear(30, 1))


def pickled(**configs):
    return lambda folder, width: paddle.save(network(width).state_dict(), folder / "model", **configs)


def exported(suffix, save=paddle.jit.save):
    return lambda folder, width: save(network(width), f"{folder}/model{suffix}", [static.InputSpec([None, width])])


def record(folder, width):
    paddle.save(paddle.rand([width]), folder / "tensor", use_binary_format=True)


def high_level(folder, width):
    model = paddle.Model(layer := network(width))
    model.prepare(paddle.optimizer.Adam(parameters=layer.parameters()), nn.MSELoss())
    model.train_batch(paddle.rand([2, width]), paddle.rand([2, 1]))
    model.save(folder / "model")


def program_state(folder, width):
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), start := static.Program()):
            paddle.optimizer.Adam().minimize(network(width)(static.data("x", [None, width])).mean())
        with static.scope_guard(static.Scope()):
            static.Executor().run(start)
            static.save(main, folder / "model")
    finally:
        paddle.disable_static()


def by_rank(folder, width):
    paddle.distributed.save_state_dict(network(width).state_dict(), folder, unique_id=0)


def by_server(folder, width):
    tables.write_shard(*(shards := tables.new_shards(folder, 1)), {"table": {"values": np.ones(width)}})
    tables.commit(folder, shards)


SAVES = {
    "pickle": pickled(),
    "safetensors": pickled(safetensors=True),
    "json": exported(""),
    "pdmodel": exported(".pdmodel"),
    "onnx": exported("", paddle.onnx.export),
    **{save.__name__: save for save in (record, high_level, program_state, by_rank, by_server)},
}


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


@pytest.mark.parametrize("is_killed", [False, True], ids=["full", "killed"])
@pytest.mark.parametrize("name", SAVES)
def test_the_earlier_files_stay_whole(name, is_killed, tmp_path):
    SAVES[name](folder := tmp_path / "earlier", 2)
    SAVES[name](tmp_path / "sample", 3)
    before, largest = contents(folder), max(map(len, contents(tmp_path / "sample").values()))

    def save_until_the_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest * 9 // 10,) * 2)  # so that a smaller file beside it fits
        with pytest.raises(OSError) as failure:
            SAVES[name](folder, 3)
        assert failure.value.errno == errno.EFBIG

    assert forked(save_until_the_limit) == (-signal.SIGXFSZ if is_killed else 0)
    assert contents(folder, "[!.]*" if is_killed else "*") == before


def test_a_file_that_fails_among_others_never_takes_its_place(tmp_path):
    with all_or_none():
        with pytest.raises(ValueError, match="state_dict"):
            paddle.save([paddle.ones([100_000]), network(1)], tmp_path / "bad")
        paddle.save(1, tmp_path / "good")
    assert list(contents(tmp_path)) == ["good"]
