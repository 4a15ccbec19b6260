"""NCCL between processes on this machine, which leave their messages in a folder."""

import collections
import contextlib
import itertools
import os
import pickle
import tempfile
import time
from pathlib import Path

import ml_dtypes
import numpy as np

from simulated_gpu import runtime

_TYPES = {"INT8": "i1", "UINT8": "u1", "INT32": "i4", "UINT32": "u4", "INT64": "i8", "UINT64": "u8"}
_TYPES |= {"FLOAT16": "f2", "FLOAT32": "f4", "FLOAT64": "f8", "BFLOAT16": ml_dtypes.bfloat16}
_OPERATIONS = {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min, "AVG": np.mean}
_CODES = {f"NCCL_{name}": code for table in (_TYPES, _OPERATIONS) for code, name in enumerate(table)}
globals().update(_CODES)

__all__ = ["available", "get_unique_id", "groupStart", "groupEnd", "NcclCommunicator", *_CODES]

available = True
_folders, _grouped = [], None


def get_unique_id():
    _folders.append(tempfile.TemporaryDirectory())
    return os.fsencode(_folders[-1].name).ljust(128, b"\0")


def groupStart():
    global _grouped
    _grouped = []


def groupEnd():
    global _grouped
    calls, _grouped = sorted(_grouped, key=lambda call: not call[0]), None
    for _, stream, work in calls:
        runtime.streams[stream].give(work)


def _array(address, count, datatype):
    return runtime.window(address, (count,), np.dtype(list(_TYPES.values())[datatype]))


class NcclCommunicator:
    def __init__(self, ndev, commId, rank, config=None):
        assert len(commId) == 128
        self._size, self._folder, self._rank = ndev, Path(os.fsdecode(commId.rstrip(b"\0"))), rank
        self._turns = collections.defaultdict(itertools.count)
        assert len(set(self._everyone(runtime.thread.device))) == ndev, "Duplicate GPU detected"

    def _put(self, item, peer):
        path = self._folder / f"{self._rank}-{peer}-{next(self._turns['to', peer])}"
        path.with_suffix(".part").write_bytes(pickle.dumps(item))
        path.with_suffix(".part").rename(path)

    def _take(self, peer):
        path, deadline = self._folder / f"{peer}-{self._rank}-{next(self._turns['from', peer])}", time.time() + 60
        while time.time() < deadline:
            with contextlib.suppress(FileNotFoundError):
                return pickle.loads(path.read_bytes())
            time.sleep(0.001)
        raise TimeoutError(f"rank {peer} never joined")

    def _everyone(self, item):
        for peer in range(self._size):
            self._put(item, peer)
        return [self._take(peer) for peer in range(self._size)]

    def _collective(self, sent, received, stream, finish):
        def work():
            received[...] = finish(np.stack(self._everyone(sent)))

        runtime.streams[stream].give(work)

    def _reducing(self, sent, received, op, stream, part=slice(None)):
        self._collective(sent, received, stream, lambda stack: list(_OPERATIONS.values())[op](stack, 0)[part])

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        self._reducing(_array(sendbuf, count, datatype), _array(recvbuf, count, datatype), op, stream)

    def reduce(self, sendbuf, recvbuf, count, datatype, op, root, stream):
        received = _array(recvbuf, count, datatype)
        self._reducing(
            _array(sendbuf, count, datatype), received if self._rank == root else received.copy(), op, stream
        )

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):
        sent, own = _array(sendbuf, recvcount * self._size, datatype), recvcount * self._rank
        assert not sendbuf <= recvbuf < sendbuf + sent.nbytes or recvbuf == sendbuf + own * sent.itemsize
        self._reducing(sent, _array(recvbuf, recvcount, datatype), op, stream, slice(own, own + recvcount))

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        sent, received = (_array(address, count, datatype) for address in (sendbuff, recvbuff))
        self._collective(sent, received, stream, lambda stack: stack[root])

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        self._collective(
            _array(sendbuf, count, datatype), _array(recvbuf, count * self._size, datatype), stream, np.ravel
        )

    def send(self, sendbuf, count, datatype, peer, stream):
        sent = _array(sendbuf, count, datatype)
        _grouped.append((True, stream, lambda: self._put(sent, peer)))

    def recv(self, recvbuf, count, datatype, peer, stream):
        received = _array(recvbuf, count, datatype)
        _grouped.append((False, stream, lambda: np.copyto(received, self._take(peer).reshape(count))))
