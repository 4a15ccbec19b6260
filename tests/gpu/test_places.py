"""Where tensors live, what happens when that goes wrong, and the questions that programs ask about GPUs."""

import copy
import gc
import pickle
import threading

import numpy as np
import pytest

import paddle
from paddle import nn
from paddle.device import cuda
from yuloh.engine.device import HostFallbackWarning

CPU = paddle.CPUPlace()


def test_new_tensors_follow_the_current_device(gpu):
    assert (
        paddle.is_compiled_with_cuda()
        and paddle.get_device() == "gpu:0"
        and "gpu" in paddle.device.get_all_device_type()
    )
    assert paddle.zeros([2]).place == paddle.to_tensor([1]).place == gpu == paddle.CUDAPlace(0)
    with paddle.device.device_guard("cpu"):
        assert paddle.zeros([2]).place == CPU and paddle.zeros([2], device="cuda").is_cuda
        seen = []
        (thread := threading.Thread(target=lambda: seen.append(paddle.zeros([2]).place))).start()
        thread.join()
    paddle.set_device("cpu")
    seen.append(paddle.zeros([2]).place)
    paddle.set_device("gpu")
    assert [*seen, paddle.zeros([2]).place] == [gpu, CPU, gpu]
    assert "place=Place(gpu:0)" in repr(paddle.ones([1]))
    with pytest.raises(ValueError, match="'gpu:99' is not available: CUDA finds"):
        paddle.set_device("gpu:99")


def test_gradients_cross_devices(gpu):
    x = paddle.to_tensor([1.0, 2.0], place="cpu", stop_gradient=False)
    y = (x.cuda() ** 2).cpu()
    (y * np.float32([1, 10]))[[0, 1]].sum().backward()
    assert (y.place, x.grad.place, x.grad.tolist()) == (CPU, CPU, [2, 40])


def test_a_second_gpu(gpu):
    second = paddle.CUDAPlace(1) if cuda.device_count() > 1 else pytest.skip("there is one GPU")
    x = paddle.to_tensor(np.eye(2, dtype="float32"), stop_gradient=False)
    y = x.to(second).T
    (y @ y * 3).sum().backward()
    assert (y.place, x.grad.place, x.grad.tolist()) == (second, gpu, [[6, 6], [6, 6]])
    with pytest.raises(ValueError, match="gpu:0 and gpu:1"):
        x + y


def test_mixing_devices_raises(gpu):
    here, there = paddle.ones([2]), paddle.ones([2]).cpu()
    for mix in (
        paddle.add,
        paddle.Tensor.add_,
        lambda a, b: paddle.concat([a, b]),
        paddle.jit.to_static(lambda a, b: a * b),
    ):
        with pytest.raises(ValueError, match="gpu:0 and cpu, but must all be on one device"):
            mix(here, there)
    here.set_value(there * 5)  # a copy may cross
    assert (here + 1).tolist() == [6, 6]


def test_pinned_memory(gpu):
    pinned = paddle.to_tensor([1.0, 2.0], place=paddle.CUDAPinnedPlace())
    assert pinned.place.is_cuda_pinned_place() and pinned.pin_memory() is pinned
    pinned[1:].add_(paddle.ones([1]).pin_memory())
    assert (pinned * 2).place == (pinned + paddle.ones([2])).place == gpu and pinned.cuda().tolist() == [1, 3]
    pinned.cpu().zero_()
    assert pinned.tolist() == [1, 3] and pinned.clone().pin_memory().add_(paddle.ones([2])).tolist() == [2, 4]


def test_a_layer_moves_with_its_gradients(gpu):
    with paddle.device.device_guard("cpu"):
        layer, x = nn.Sequential(nn.Conv2D(2, 3, 2), nn.BatchNorm2D(3)), paddle.rand([2, 2, 3, 3])
        (expected := layer(x)[0].sum()).backward()
        weight, before = layer[0].weight, layer[0].weight.grad.numpy()
        assert copy.deepcopy(layer.to("gpu"))[0].weight.place == gpu and layer[0].weight is weight
        (found := layer(x.cuda())[0].sum()).backward()
    assert {item.place for item in layer.state_dict().values()} == {gpu} and copy.deepcopy(x).place == CPU
    np.testing.assert_allclose(float(found), float(expected), atol=1e-4)
    np.testing.assert_allclose(weight.grad.numpy(), 2 * before, atol=1e-3)


def test_what_is_saved_opens_on_any_device(gpu, tmp_path):
    layer = nn.Conv2D(2, 3, 2)
    paddle.save(layer.state_dict(), str(tmp_path / "a.pdparams"))
    assert paddle.load(str(tmp_path / "a.pdparams"))["weight"].place == gpu
    pickled = pickle.dumps(layer.weight)
    with paddle.device.device_guard("cpu"):
        for opened in pickle.loads(pickled), paddle.load(str(tmp_path / "a.pdparams"))["weight"]:
            assert (opened.place, opened.tolist()) == (CPU, layer.weight.tolist())


def test_views_share_memory_and_history():
    x = paddle.arange(6.0).reshape([2, 3])
    x.T[1:] *= 10
    x[0].view("int32")[0] = 0x3F800000
    assert x.tolist() == [[1, 10, 20], [3, 40, 50]] and x[1].data_ptr() == x.data_ptr() + 12
    y = paddle.ones([3], requires_grad=True) * x[0]
    x.zero_()
    with pytest.raises(RuntimeError, match="modified in place"):
        y.sum().backward()


def test_dlpack_shares_memory_with_cupy(gpu):
    import cupy

    x = paddle.arange(6.0).reshape([2, 3]).T
    theirs = cupy.from_dlpack(x)
    theirs[0, 1] = 30
    assert x.__dlpack_device__() == (2, 0) and x.__cuda_array_interface__["data"][0] == x.data_ptr()
    for back in paddle.from_dlpack(theirs), paddle.utils.dlpack.from_dlpack(paddle.utils.dlpack.to_dlpack(x)):
        assert (back.place, back.data_ptr(), back.tolist()) == (gpu, x.data_ptr(), [[0, 30], [1, 4], [2, 5]])
    assert paddle.from_dlpack(theirs, copy=True).data_ptr() != x.data_ptr()
    assert np.from_dlpack(x, device="cpu").tolist() == x.tolist()
    assert paddle.from_dlpack(np.ones(2)).place == CPU and paddle.from_dlpack(np.ones(2), device="gpu").place == gpu
    with pytest.raises(BufferError, match="needs a copy"):
        paddle.from_dlpack(theirs, device="cpu", copy=False)


def test_memory_is_counted_in_units_of_256_bytes():
    gc.collect()
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    start, reserved = cuda.memory_allocated(), cuda.memory_reserved()
    scalar, large = paddle.full([], 1.0), paddle.zeros([1 << 18 | 1])
    assert cuda.memory_allocated("gpu:0") - start == 256 + (1 << 20) + 256
    del large
    assert cuda.memory_allocated(0) - start == 256 and cuda.max_memory_allocated() - start == (1 << 20) + 512
    assert cuda.memory_reserved() - reserved > 1 << 20
    cuda.empty_cache()
    assert cuda.memory_reserved() - reserved < 1 << 20 < cuda.max_memory_reserved() - reserved and scalar == 1
    with pytest.raises(ValueError, match="expected a GPU"):
        cuda.memory_allocated("cpu")


def test_running_out_of_memory_leaves_the_process_usable():
    x, before = paddle.ones([1 << 19, 1]), cuda.memory_allocated()
    with pytest.raises(MemoryError):
        x * x.T
    assert cuda.memory_allocated() == before and float(x.sum()) == 1 << 19


@pytest.mark.parametrize("stray", [4, -5, 1 << 40])
def test_an_index_out_of_range_raises_and_writes_nothing(stray):
    x, index = paddle.arange(4.0), paddle.to_tensor([1, stray])
    with pytest.raises(IndexError, match=f"index {stray} is out of bounds for axis 0 with size 4"):
        x[index]
    with pytest.raises(IndexError):
        x[index] = 9
    with pytest.raises(IndexError):
        paddle.zeros([0, 2])[index]
    assert x.tolist() == [0, 1, 2, 3]


def test_work_on_the_host_is_announced(gpu):
    with pytest.warns(HostFallbackWarning, match="the primitive cummax runs on the CPU"):
        values, _ = paddle.cummax(paddle.to_tensor([1.0, 3.0, 2.0]))
    assert (values.place, values.tolist()) == (gpu, [1, 3, 3])


def test_streams_and_events(gpu):
    stream, before = paddle.cuda.Stream(priority=1), paddle.cuda.current_stream()
    start, end = (paddle.cuda.Event(enable_timing=True) for _ in range(2))
    x = paddle.ones([8, 8])
    stream.wait_stream(before)
    with paddle.cuda.stream(stream):
        assert cuda.current_stream() == stream == paddle.cuda.get_stream_from_external(stream.cuda_stream) != before
        start.record()
        y = x @ x + 1
        end.record()
    before.wait_event(end)
    assert cuda.current_stream() == before and float(y.sum()) == 9 * 64 and start.elapsed_time(end) > 0
    paddle.cuda.synchronize()
    assert end.query() and stream.query()
    with pytest.raises(RuntimeError, match="enable_timing"):
        stream.record_event().elapsed_time(end)


def test_properties():
    properties, (free, total) = cuda.get_device_properties(), paddle.cuda.mem_get_info()
    assert cuda.get_device_capability() == (properties.major, properties.minor) >= (7, 5)
    assert cuda.get_device_name() == properties.name != "" and 0 < free <= total == properties.total_memory
    assert paddle.cuda.is_initialized() and paddle.cuda.current_device() == 0 and float(paddle.version.cuda()) >= 12


def test_workers_of_a_loader_stay_off_the_gpu(gpu):
    class Squares(paddle.io.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return (tensor := paddle.full([1], index) ** 2), tensor.is_cuda

    for workers in (0, 1):
        ((squares, on_gpu),) = paddle.io.DataLoader(Squares(), batch_size=4, num_workers=workers)
        assert (squares.place, squares.flatten().tolist(), on_gpu.tolist()) == (gpu, [0, 1, 4, 9], [not workers] * 4)


def test_of_several_checks_the_first_that_fails_raises():
    @paddle.jit.to_static(full_graph=True)
    def chained(table, first, second):
        rows = table[first].sum(1) % 3
        return table[rows][:, second]

    table, good = paddle.arange(9).reshape([3, 3]), paddle.to_tensor([2, 0])
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        chained(table, good + 1, good + 5)
    assert chained(table, good, good).tolist() == [[2, 0], [2, 0]]


def test_constructors_of_one_dtype(gpu):
    paddle.set_device("cpu")
    try:
        x = paddle.cuda.LongTensor([1, 2])
    finally:
        paddle.set_device("gpu")
    assert (x.place, x.dtype, x.tolist()) == (gpu, paddle.int64, [1, 2])
    assert x.as_strided([2], [0]).tolist() == [1, 1] and x.astype("float32").as_complex().item() == 1 + 2j
