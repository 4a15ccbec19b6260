import gzip
import io
import shlex
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle import base, static
from paddle.distributed import InMemoryDataset, QueueDataset, fleet
from yuloh.formats import multislot

pytestmark = pytest.mark.usefixtures("static_mode")

LINES = "2 8 0 2 0.5 0 2 0 1 1 0\n1 0 1 1e-7 2 2 3 1 1\n1 18446744073709551615 1 2 2 4 5 1 1\n"


@pytest.fixture
def static_mode():
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        yield
    paddle.disable_static()


def slots():
    return [
        static.data("ids", [-1, 1], "int64", lod_level=1),
        static.data("weights", [-1, 1], "float32", lod_level=1),
        static.data("dense", [-1, 2], "float32"),
        static.data("label", [-1, 1], "int64"),
    ]


@pytest.fixture
def dataset(tmp_path):
    def make(kind, *texts, names=None, load=True, **settings):
        paths = [tmp_path / name for name in names or map(str, range(len(texts)))]
        for path, text in zip(paths, texts):
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        made = kind()
        made.init(**{"batch_size": 100, "use_var": settings.pop("use_var", None) or slots()} | settings)
        made.set_filelist(paths)
        if load and kind is InMemoryDataset:
            made.load_into_memory()
        return made

    return make


def batches(dataset, drop_last=False):
    return [feed for (feed,) in base.io.DataLoader.from_dataset(dataset, static.cpu_places(), drop_last)]


def samples(dataset):
    """For each sample, a list of values for each slot."""

    def parted(tensor):
        rows = np.array(tensor)
        return [part.ravel().tolist() for part in np.split(rows, tensor.lod()[0][1:-1] if tensor.lod() else len(rows))]

    return [list(sample) for feed in batches(dataset) for sample in zip(*map(parted, feed.values()))]


def numbered(numbers):
    return "".join(f"1 {n} 1 {n} 2 {n} {n} 1 {n}\n" for n in numbers)


@pytest.mark.parametrize(
    "kind, ids, offsets, weights",  # as Paddle 2.6.2 gives them
    [(InMemoryDataset, [8, 0], [0, 1, 2], [0.5, 0]), (QueueDataset, [8, 0, 0], [0, 2, 3], [0.5, 0, 1e-7])],
)
def test_batches(dataset, kind, ids, offsets, weights):
    first, last = batches(made := dataset(kind, LINES, batch_size=2))
    assert (np.array(first["ids"]).tolist(), first["ids"].lod()) == ([[n] for n in ids], [offsets])
    assert_allclose(np.array(first["weights"])[:, 0], weights)
    assert (np.array(first["dense"]).tolist(), first["dense"].lod()) == ([[0, 1], [2, 3]], [])
    assert np.array(last["ids"]).tolist() == [[-1]] and len(batches(made, drop_last=True)) == 1


@pytest.mark.parametrize("kind", [InMemoryDataset, QueueDataset])
def test_pieces_files_and_threads_leave_no_trace(dataset, monkeypatch, kind):
    monkeypatch.setattr(multislot, "PIECE_BYTES", 200)
    random = np.random.default_rng(0)
    expected = [
        [
            random.integers(-(2**63), 2**63, random.integers(1, 9)).tolist(),
            (random.integers(1, 999, random.integers(1, 4)) / -8).tolist(),
            [float(n), 2.0**70],
            [n],
        ]
        for n in range(150)
    ]
    lines = [" ".join(f"{len(slot)} {' '.join(map(str, slot))}" for slot in sample) + "\n" for sample in expected]
    made = dataset(kind, "".join(lines[:70]), "", "".join(lines[70:]), batch_size=16, thread_num=2)
    assert samples(made) == expected
    assert [len(np.array(feed["label"])) for feed in batches(made)] == [16] * 9 + [6]


@pytest.mark.parametrize(
    "text",
    [
        LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\r"),
        "\n \n" + LINES.replace("\n", "\n\t\n"),
        "\ufeff" + LINES,
        LINES.replace(" ", "\t"),
        " " + LINES.replace(" ", "   ").replace("\n", " \n "),
        LINES.rstrip(),
    ],
)
def test_untidy_text_reads_like_a_clean_file(dataset, text):
    assert samples(dataset(QueueDataset, text)) == samples(dataset(QueueDataset, LINES))


@pytest.mark.parametrize("kind", [InMemoryDataset, QueueDataset])
@pytest.mark.parametrize(
    "line, complaint",
    [
        ("0 1 1 2 1 1 1 1", "ids: the count is 0"),
        ("x 1 1 1 2 1 1 1 1", "ids: expected a count of values, got 'x'"),
        ("9223372036854775807 1", "ids: the count is '9223372036854775807', but the line ends"),
        ("-1 1", "ids: expected a count of values, got '-1'"),
        ("1 30000000000000000000", "ids: '30+' is not an integer of 64 bits"),
        ("1 -9223372036854775809", "ids: '-9223372036854775809' is not an integer of 64 bits"),
        ("2 1 1.5 1 1 2 1 1 1 1", "ids: '1.5' is not an integer"),
        ("1 18446744073709551616 1 1 2 1 1 1 1", "ids: '18446744073709551616' is not an integer of 64 bits"),
        ("1 1\0 1 1 2 1 1 1 1", r"ids: '1\\x00' is not an integer"),
        ("1 1 3 0.5 1,5 0.5 2 1 1 1 1", "weights: '1,5' is not a number"),
        ("1 1 1 - 2 1 1 1 1", "weights: '-' is not a number"),
        ("1 1 1 1 3 1 1 1 1 1", "dense: the count must be 2, got '3'"),
        ("1 1 1 1 2 1 1", "label: the line ends before this slot"),
        ("1 1 1 1 2 1 1 1 1 7", "label: this is the last slot, but '7' follows"),
    ],
)
def test_a_bad_line_is_located(dataset, monkeypatch, kind, line, complaint):
    monkeypatch.setattr(multislot, "PIECE_BYTES", 100)
    with pytest.raises(ValueError, match=f"day.txt, line 11, slot {complaint}"):
        batches(dataset(kind, f"{LINES * 3}\r\n{line}\n{LINES}", names=["day.txt"]))


def test_floats_are_rounded_as_python_rounds_them(dataset):
    numbers = np.random.default_rng(0).standard_normal(300) * 10.0 ** np.arange(-15, 15).repeat(10)
    words = [format(n, spec) for n in numbers for spec in ("", ".3f", "+.12f", ".25f")] + [".5", "5.", "-inf", "1E3"]
    made = dataset(QueueDataset, f"{len(words)} {' '.join(words)}", use_var=slots()[1:2])
    assert samples(made) == [[np.float32(list(map(float, words))).tolist()]]


def test_commands_get_files_as_their_input(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, texts = ["a b; touch x", "$(touch x).gz"], [numbered([1, 2]), gzip.compress(numbered([3, 4]).encode())]
    made = dataset(InMemoryDataset, *texts, names=names, pipe_command="tac | head -1")
    assert [label for *_, (label,) in samples(made)] == [2, 4] and not (tmp_path / "x").exists()
    with pytest.raises(RuntimeError, match=r"'exit 3' ended with status 3 while reading .*a b"):
        batches(dataset(QueueDataset, *texts, names=names, pipe_command="exit 3"))
    (tmp_path / "hdfs:$(touch x)").write_text(numbered([5]))
    made.update_settings(download_cmd="head -n 1")
    made.set_filelist(["hdfs:$(touch x)"])
    made.load_into_memory()
    assert samples(made)[0][0] == [5] and not (tmp_path / "x").exists()


def test_a_generator_as_the_command(dataset, tmp_path):
    (script := tmp_path / "generator.py").write_text(
        "from paddle.distributed import fleet\n"
        "class Words(fleet.MultiSlotDataGenerator):\n"
        "    def generate_sample(self, line):\n"
        "        return lambda: [None, [('ids', [len(word) for word in line.split()])]]\n"
        "Words().run_from_stdin()\n"
    )
    command = shlex.join([sys.executable, str(script)])
    assert samples(dataset(QueueDataset, "a bcd\nef\n", use_var=slots()[:1], pipe_command=command)) == [[[1, 3]], [[2]]]


def test_generators_check_their_samples(capsys, monkeypatch):
    class Echo(fleet.MultiSlotStringDataGenerator):
        def generate_sample(self, line):
            return lambda: [[(line[0], line.split()[1:])]]

        def generate_batch(self, samples):
            return lambda: reversed(samples)

    def run(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        (generator := Echo()).set_batch(2)
        generator.run_from_stdin()

    run("a 1\na 2 3\na 4\n")
    assert capsys.readouterr().out == "2 2 3\n1 1\n1 4\n"
    for text, complaint in ("a 1\nb 1\n", "but the first had"), ("a\n", "at least one value"):
        with pytest.raises(ValueError, match=complaint):
            run(text)


def test_preloading_and_shuffling(dataset):
    made = dataset(InMemoryDataset, numbered(range(1, 51)), load=False, fea_eval=True)
    with pytest.raises(RuntimeError, match="load_into_memory"):
        made.local_shuffle()
    made.preload_into_memory()
    made.wait_preload_done()
    assert made.get_memory_data_size() == made.get_shuffle_data_size(fleet) == 50
    before = samples(made)
    for shuffle in made.local_shuffle, made.global_shuffle:
        shuffle()
        after = samples(made)
        assert after != before and sorted(after) == sorted(before)
        before = after
    for name, position in ("ids", 0), ("dense", 2):
        made.slots_shuffle([name])
        assert [old != new for old, new in zip(zip(*before), zip(*samples(made)))] == [i == position for i in range(4)]
    made.release_memory()
    assert made.get_memory_data_size() == 0


def test_merging_by_instance_id(dataset):
    lines = {
        "b": ["1 5 1 0 2 1 1 1 1", "1 0 1 2.5 2 9 9 1 0"],
        "long_id": ["1 0 1 1.5 2 0 0 1 0", "2 6 7 1 0 2 3 4 1 1"],
        "alone": ["1 9 1 0 2 1 1 1 1"],
        "conflict": ["1 1 1 1 2 1 1 1 1", "1 2 1 0 2 1 1 1 1"],
    }
    text = "".join(f"1 {key} 1 é {own[turn]}\n" for turn in (0, 1) for key, own in lines.items() if turn < len(own))
    made = dataset(InMemoryDataset, text, load=False)
    made._init_distributed_settings(merge_size=2, parse_content=True)
    made.load_into_memory()
    made.global_shuffle()
    assert sorted(samples(made)) == [[[5], [2.5], [1, 1], [1]], [[6, 7], [1.5], [3, 4], [1]]]


def test_the_older_spelling_and_bad_settings():
    queue = base.DatasetFactory().create_dataset()
    queue.set_batch_size(3)
    assert isinstance(queue, QueueDataset) and queue.batch_size == 3
    with pytest.raises(NotImplementedError):
        queue.local_shuffle()
    with pytest.raises(ValueError, match="int64 or float32"):
        queue.set_use_var([static.data("x", [-1, 1], "float64")])
    with pytest.raises(TypeError, match="no setting 'batchsize'"):
        queue.init(batchsize=2)


def test_a_queue_needs_no_more_memory_for_more_data(dataset, monkeypatch):
    monkeypatch.setattr(multislot, "PIECE_BYTES", 1 << 14)

    def peak(copies):
        made = dataset(QueueDataset, numbered(range(1000)) * copies, batch_size=1000)
        tracemalloc.start()
        count = sum(1 for _ in made._feeds())
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert count == copies
        return most

    assert peak(100) < 2 * peak(10)


def regression():
    x, y = static.data("x", [-1, 1], "float32"), static.data("y", [-1, 1], "float32")
    weight = static.create_parameter([1], "float32", default_initializer=paddle.nn.initializer.Constant(0))
    loss = ((x * weight - y) ** 2).mean()
    return [x, y], weight, loss


def test_training_and_inferring_from_a_dataset(dataset, capsys):
    inputs, weight, loss = regression()
    paddle.optimizer.SGD(0.25).minimize(loss)
    (executor := static.Executor()).run(static.default_startup_program())
    made = dataset(QueueDataset, "1 1 1 8\n" * 5, use_var=inputs, batch_size=2)
    executor.train_from_dataset(dataset=made, fetch_list=[loss], fetch_info=["loss"], print_period=2)
    assert weight.get_value().item() == 7 and capsys.readouterr().out == "batch 2, loss: 16.0\n"
    executor.infer_from_dataset(dataset=made, fetch_list=[loss], print_period=3)
    assert weight.get_value().item() == 7 and capsys.readouterr().out == f"batch 3, {loss.name}: 1.0\n"


def test_a_started_reader_feeds_its_program():
    words = static.data("words", [-1, 1], "int64", lod_level=1)
    reader = base.io.PyReader([words], capacity=2, iterable=False)
    reader.decorate_sample_list_generator(lambda: ([([n, 1],), ([2],)] for n in range(5)))
    total, executor = words.sum(), static.Executor()
    for count in 1, 5:
        reader.start()
        assert [executor.run(fetch_list=[total])[0] for _ in range(count)] == list(range(3, 3 + count))
    with pytest.raises(base.core.EOFException):
        executor.run(fetch_list=[total])
    reader.reset()
    with pytest.raises(ValueError, match="words, which was not fed"):
        executor.run(fetch_list=[total])


def test_an_iterable_reader_gives_feeds_and_passes_errors_on():
    def generate():
        yield from [(1, 2), (3, 4), (5, 6)]
        raise KeyError("from the generator")

    inputs, _, _ = regression()
    feeds = iter(base.io.DataLoader.from_generator(inputs, 4).set_sample_generator(generate, 2))
    assert_array_equal(static.Executor().run(feed=next(feeds), fetch_list=[inputs[1] * 2])[0], [[4], [8]])
    with pytest.raises(KeyError, match="from the generator"):
        next(feeds)
