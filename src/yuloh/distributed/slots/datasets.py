"""The datasets that `Executor.train_from_dataset` reads: one that streams its files, and one that holds them."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.rng import default_generator
from yuloh.core.tensor import wrap
from yuloh.distributed.ps.cluster import assembled_workers
from yuloh.distributed.slots.files import Source
from yuloh.distributed.slots.merging import hashes, merged
from yuloh.formats.multislot import TEXT, Column, Samples, Slot, batched
from yuloh.io.checks import require, require_positive
from yuloh.io.prefetching import prefetched
from yuloh.program.variable import Variable

__all__ = ["DatasetBase", "InMemoryDataset", "QueueDataset", "FileInstantDataset", "DatasetFactory"]

_INSTANCE_ID, _CONTENT = Slot("<instance id>", TEXT, 1), Slot("<content>", TEXT, 1)
_NEGLIGIBLE = 1e-6  # below which Paddle takes a float for zero


def _slot_of(var: Variable) -> Slot:
    if not isinstance(var, Variable):
        raise TypeError(f"use_var takes the variables of paddle.static.data, got {type(var).__name__}")
    dtype, row = var._spec.dtype, var.sizes[1:]
    require(dtype in (E.INT64, E.FLOAT32), f"slot {var.name} must be int64 or float32, got {dtype}")
    require(var.lod_level < 2, f"slot {var.name} has lod_level={var.lod_level}, but a slot is one list of values")
    require(-1 not in row, f"only the first size of slot {var.name} may be unknown, got {list(var.sizes)}")
    require(not var.lod_level or math.prod(row) == 1, f"with lod_level=1, slot {var.name} must have the shape [-1, 1]")
    return Slot(var.name, dtype, None if var.lod_level else math.prod(row))


def _setter(setting: str) -> Callable[[DatasetBase, Any], None]:
    return lambda dataset, value: dataset.update_settings(**{setting: value})


def _random() -> np.random.Generator:
    return np.random.default_rng(default_generator.next_seed())


class DatasetBase:
    """Batches of MultiSlot files, in the order of the files and their lines."""

    _SETTINGS: tuple[str, ...] = ("batch_size", "thread_num", "use_var", "pipe_command", "download_cmd")
    # Paddle's own reader is tuned with these. They cannot change a batch.
    _TUNING = ("queue_num", "fleet_send_batch_size", "fleet_send_sleep_seconds")

    batch_size = thread_num = 1
    pipe_command, download_cmd = "cat", ""
    use_var: Sequence[Variable] = ()
    filelist: Sequence[str] = ()
    parse_ins_id = parse_content = False

    def init(
        self,
        batch_size: int = 1,
        thread_num: int = 1,
        use_var: Sequence[Variable] = (),
        pipe_command: str = "cat",
        input_type: int = 0,
        fs_name: str = "",
        fs_ugi: str = "",
        download_cmd: str = "",
        **settings: Any,
    ) -> None:
        """`use_var` lists the slots in the order of a line. `pipe_command` gets each file as its standard input."""
        settings |= {"batch_size": batch_size, "thread_num": thread_num, "use_var": use_var, "input_type": input_type}
        commands = {"pipe_command": pipe_command, "download_cmd": download_cmd}
        self.update_settings(fs_name=fs_name, fs_ugi=fs_ugi, **commands, **settings)

    def update_settings(self, **settings: Any) -> None:
        """Change only the settings that are given."""
        require(not settings.pop("input_type", 0), "input_type must be 0, since slots hold only numbers")
        hadoop = [settings.pop(name, "") for name in ("fs_name", "fs_ugi")]
        require(not any(hadoop), "there is no Hadoop client; give the file system's name and user in download_cmd")
        if unknown := settings.keys() - {*self._SETTINGS, *self._TUNING}:
            raise TypeError(f"{type(self).__name__} has no setting {min(unknown)!r}, only {list(self._SETTINGS)}")
        require_positive(**{name: settings[name] for name in settings.keys() & {"batch_size", "thread_num"}})
        if "use_var" in settings:
            settings["use_var"] = list(settings["use_var"])
            names = [_slot_of(var).name for var in settings["use_var"]]
            require(len(set(names)) == len(names), f"use_var must not repeat a variable, got {names}")
        vars(self).update(settings)

    set_batch_size = _set_batch_size = _setter("batch_size")
    set_thread = _set_thread = _setter("thread_num")
    set_use_var = _set_use_var = _setter("use_var")
    set_pipe_command = _set_pipe_command = _setter("pipe_command")
    set_download_cmd = _set_download_cmd = _setter("download_cmd")

    def set_filelist(self, filelist: Iterable[str | os.PathLike[str]]) -> None:
        if isinstance(filelist, str):
            raise TypeError(f"set_filelist takes a list of files, got the string {filelist!r}")
        self.filelist = [os.fspath(path) for path in filelist]

    def _slots(self) -> list[Slot]:
        require(bool(self.use_var), "the dataset has no slots; set use_var first")
        return list(map(_slot_of, self.use_var))

    def _source(self) -> Source:
        leading = [_INSTANCE_ID] * bool(self.parse_ins_id) + [_CONTENT] * bool(self.parse_content)
        return Source(leading + self._slots(), self.pipe_command, self.download_cmd)

    def _parts(self) -> Iterator[Samples]:
        raise NotImplementedError("use InMemoryDataset or QueueDataset")

    def _feeds(self, drop_last: bool = False) -> Iterator[dict[str, DenseTensor]]:
        layouts = [(var.name, (-1, *var.sizes[1:]), var.lod_level) for var in self.use_var]
        with contextlib.closing(self._parts()) as parts:  # type: ignore[type-var]
            for batch in batched(parts, self.batch_size, drop_last):
                yield {name: _tensor(batch.columns[name], shape, levels) for name, shape, levels in layouts}


def _tensor(column: Column, shape: tuple[int, ...], levels: int) -> DenseTensor:
    tensor = DenseTensor(wrap(column.values.reshape(shape).copy()))  # a program may write to what it is fed
    tensor.offsets = (column.offsets,) * levels
    return tensor


class QueueDataset(DatasetBase):
    """Reads its files anew for each pass, a little ahead of the batches, so they may be larger than memory."""

    _SETTINGS = (*DatasetBase._SETTINGS, "parse_ins_id", "parse_content")

    def _parts(self) -> Iterator[Samples]:
        source = self._source()
        return prefetched([functools.partial(source.read, path) for path in self.filelist], 2, self.thread_num)

    def local_shuffle(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("(Unimplemented) a QueueDataset cannot be shuffled; use an InMemoryDataset")

    global_shuffle = slots_shuffle = local_shuffle


FileInstantDataset = QueueDataset


class InMemoryDataset(DatasetBase):
    """Holds its files as one array for each slot. A slot with `lod_level=1` loses its zeros, unless it has no more."""

    _SETTINGS = (*QueueDataset._SETTINGS, "merge_size", "fea_eval", "candidate_size")

    merge_size, fea_eval, candidate_size = -1, False, 10000
    _samples: Samples | None = None
    _loading: Future[Samples] | None = None
    _scrambled: tuple[Sequence[str], int] = ((), 0)  # the slots of `slots_shuffle`, and its seed

    def update_settings(self, **settings: Any) -> None:
        """Besides those of `init`: parse_ins_id, parse_content, merge_size, fea_eval and candidate_size."""
        require_positive(candidate_size=settings.get("candidate_size", 1))
        super().update_settings(**settings | ({"parse_ins_id": True} if settings.get("merge_size", 0) > 0 else {}))

    _init_distributed_settings = update_settings
    set_parse_ins_id = _set_parse_ins_id = _setter("parse_ins_id")
    set_parse_content = _set_parse_content = _setter("parse_content")
    set_queue_num = _set_queue_num = _setter("queue_num")
    set_fleet_send_batch_size = _set_fleet_send_batch_size = _setter("fleet_send_batch_size")
    set_fleet_send_sleep_seconds = _set_fleet_send_sleep_seconds = _setter("fleet_send_sleep_seconds")

    def set_merge_by_lineid(self, merge_size: int = 2) -> None:
        """Have `global_shuffle` join each `merge_size` lines that share an instance id."""
        self.update_settings(merge_size=merge_size)

    def set_fea_eval(self, record_candidate_size: int, fea_eval: bool = True) -> None:
        """Allow `slots_shuffle`, which will draw its values from this many samples."""
        self.update_settings(candidate_size=record_candidate_size, fea_eval=fea_eval)

    _set_merge_by_lineid, _set_fea_eval = set_merge_by_lineid, set_fea_eval

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Start loading in the background. Until `wait_preload_done`, the dataset keeps the samples that it has."""
        self.wait_preload_done()
        background = ThreadPoolExecutor(1)
        self._loading = background.submit(_loaded, self._source(), self.filelist, thread_num or self.thread_num)
        background.shutdown(wait=False)

    def wait_preload_done(self) -> None:
        if (loading := self._loading) is not None:
            self._loading = None
            self._samples, self._scrambled = loading.result(), ((), 0)

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Replace the samples by those of the files, `thread_num` of which are read at a time."""
        self.release_memory()
        self._samples = _loaded(self._source(), self.filelist, self.thread_num)
        if is_shuffle:
            self.local_shuffle()

    def release_memory(self) -> None:
        self._samples, self._scrambled = None, ((), 0)

    def _held(self) -> Samples:
        if self._samples is None:
            raise RuntimeError("(PreconditionNotMet) the dataset is empty; call load_into_memory or wait_preload_done")
        return self._samples

    def get_memory_data_size(self, fleet: Any = None) -> int:
        """The number of samples here or, given `fleet`, on all the workers, each of which must then ask."""
        count = len(self._samples or ())
        return count if fleet is None else int(assembled_workers().all_reduce(np.array(count)).result)

    get_shuffle_data_size = get_memory_data_size

    def local_shuffle(self) -> None:
        self._samples = self._held().take(_random().permutation(len(self._held())))

    def global_shuffle(self, fleet: Any = None, thread_num: int = 12) -> None:
        """Shuffle and, given `fleet`, deal the samples out among all the workers. Then merge them, if that is set."""
        samples, is_merging = self._held(), self.merge_size > 0
        require(not is_merging or _INSTANCE_ID.name in samples.columns, "set merge_size before loading the dataset")
        if fleet is not None and (group := assembled_workers()).nranks > 1:
            turns = _random().permutation(len(samples)) + group.rank
            homes = (hashes(samples.columns[_INSTANCE_ID.name]) if is_merging else turns) % group.nranks
            shares = [samples.take(np.flatnonzero(homes == rank)) for rank in range(group.nranks)]
            samples = Samples.joined(group.exchange_objects(shares))
        if is_merging:
            samples = merged(samples, _INSTANCE_ID.name, [_INSTANCE_ID, *self._slots()], self.merge_size)
        self._samples = samples
        self.local_shuffle()

    def slots_shuffle(self, slots: Iterable[str]) -> None:
        """Give these slots the values of random other samples, to see what a metric owes them. Others are restored."""
        require(self.fea_eval, "slots_shuffle needs the setting fea_eval=True")
        unknown = set(slots := list(slots)) - self._held().columns.keys()
        require(not unknown, f"there is no slot named {', '.join(sorted(map(str, unknown)))}")
        self._scrambled = slots, default_generator.next_seed()

    def _parts(self) -> Iterator[Samples]:
        held, (scrambled, seed) = self._held(), self._scrambled
        missing = [slot.name for slot in self._slots() if slot.name not in held.columns]
        require(not missing, f"the dataset was loaded without the slots {missing}")
        columns = {var.name: held.columns[var.name] for var in self.use_var}
        if scrambled and (count := len(held)):
            random = np.random.default_rng(seed)
            donors = random.choice(random.choice(count, min(count, self.candidate_size), replace=False), count)
            columns |= {name: held.columns[name].take(donors) for name in scrambled}
        yield Samples(columns).map(Column.filled)


def _loaded(source: Source, paths: Sequence[str], threads: int) -> Samples:
    def without_zeros(part: Samples) -> Samples:
        for name, dtype, width in source.slots:
            if width is None:
                values = part.columns[name].values
                is_zero = values == 0 if dtype == E.INT64 else abs(values) < _NEGLIGIBLE
                part.columns[name] = part.columns[name].where(~is_zero)
        return part

    with ThreadPoolExecutor(threads) as pool:
        files = list(pool.map(lambda path: list(map(without_zeros, source.read(path))), paths))
    return Samples.joined([part for parts in files for part in parts] or [Samples.none(source.slots)])


class DatasetFactory:
    """The older way to make a dataset."""

    def create_dataset(self, datafeed_class: str = "QueueDataset") -> DatasetBase:
        kinds = {"QueueDataset": QueueDataset, "FileInstantDataset": QueueDataset, "InMemoryDataset": InMemoryDataset}
        require(datafeed_class in kinds, f"there is no dataset {datafeed_class!r}, only {list(kinds)}")
        return kinds[datafeed_class]()
