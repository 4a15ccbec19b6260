"""Trains with a checkpoint after each step. Rank 1 fails in the given way when it first gets to step 3."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import paddle
import paddle.distributed as dist

folder, way = Path(sys.argv[1]), sys.argv[2]
rank = dist.get_rank()
pids = [os.getpid()]
if way == "crash":  # like a loader's worker
    pids.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
with (folder / "pids").open("a") as file:
    file.write("".join(f"{pid}\n" for pid in pids))
if way == "early" and rank == 1:
    raise ValueError("rank one is unwell")
if way == "late" and rank == 1:
    signal.pause()

paddle.seed(0)
model = paddle.DataParallel(paddle.nn.Linear(2, 1))
optimizer = paddle.optimizer.Adam(0.1, parameters=model.parameters())
state = {"model": model.state_dict(), "optimizer": {}, "step": 0}
if list(folder.glob("*.metadata")):
    dist.load_state_dict(state, folder)
    optimizer.set_state_dict(state["optimizer"])
print("from step", state["step"])
for step in range(state["step"], 5):
    if (rank, step, state["step"]) == (1, 3, 0):
        if way == "raise":
            raise ValueError("rank one is unwell")
        if way == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if way == "keeper":
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        if way in ("exit", "leave"):
            sys.exit(7 if way == "exit" else 0)
        if way == "stall":
            (folder / "stalled").touch()
            signal.pause()
    model(paddle.full([1, 2], rank + step)).square().backward()
    optimizer.step()
    optimizer.clear_grad()
    dist.save_state_dict({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}, folder)
print("weights", model.state_dict()["weight"].tolist())
