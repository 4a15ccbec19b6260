"""Jobs of several processes. The checks that the ranks run are in ranks/checks.py."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

import paddle.distributed as dist
from yuloh.distributed.launch.local import SHARED_MEMORY_ONLY, mpiexec
from yuloh.distributed.launch.machines import machines_of
from yuloh.engine.cpu.threads import thread_count

pytestmark = pytest.mark.skipif(not dist.is_available(), reason="needs the extra `distributed`")

CHECKS, FAILING = (Path(__file__).with_name("ranks") / name for name in ("checks.py", "failing.py"))
LAUNCH = [sys.executable, "-m", "paddle.distributed.launch"]


def run(*command, cwd=None, **variables):
    environment = os.environ | SHARED_MEMORY_ONLY | {"OMP_NUM_THREADS": "1"} | variables
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=180
    )


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"


def assert_no_process_is_left(folder):
    eventually(lambda: not any(map(is_running, (folder / "pids").read_text().split())))


@pytest.fixture(scope="module", params=[2, 4])
def checked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    job = run(*LAUNCH, "--nproc_per_node", request.param, CHECKS, folder, cwd=folder)
    return job, [(folder / f"log/workerlog.{rank}").read_text() for rank in range(request.param)]


@pytest.mark.parametrize("name", re.findall(r"^def (check_\w+)", CHECKS.read_text(), re.MULTILINE))
def test_ranks_agree_with_one_process(checked, name):
    job, logs = checked
    assert all(f"passed {name}\n" in log for log in [job.stdout, *logs]) and job.returncode == 0, job.stderr


@pytest.mark.parametrize(
    ("way", "status", "report"),
    [
        ("early", 1, r"Rank 1 exited with status 1:\n.*ValueError: rank one is unwell"),
        ("exit", 7, r"Rank 1 exited with status 7"),
        ("keeper", 1, r"ranks \[0, 1\] were ended before they had finished"),
        ("leave", 1, r"rank 1 has exited without joining this all_reduce"),
    ],
)
def test_a_failed_rank_ends_the_job(tmp_path, way, status, report):
    job = run(*LAUNCH, "--devices", "0,1", FAILING, tmp_path, way, cwd=tmp_path)
    assert job.returncode == status and re.search(report, job.stderr, re.DOTALL), job.stderr
    assert_no_process_is_left(tmp_path)


@pytest.mark.parametrize(
    ("way", "report"), [("stall", r"all_reduce with ranks \[0, 1\] has not ended"), ("late", "Timeout")]
)
def test_a_rank_that_hangs_ends_the_job_after_the_timeout(tmp_path, way, report):
    job = run(*LAUNCH, "--devices", "0,1", FAILING, tmp_path, way, cwd=tmp_path, PADDLE_PG_TIMEOUT="4000")
    assert job.returncode == 1 and re.search(report, job.stderr), job.stderr
    assert_no_process_is_left(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_job_has_no_named_memory_for_a_crash_to_leave_behind(tmp_path):
    (script := tmp_path / "maps.py").write_text(
        "import paddle\npaddle.distributed.init_parallel_env()\npaddle.distributed.barrier()\n"
        "print(open('/proc/self/maps').read())"
    )
    job = run(*LAUNCH, "--nproc_per_node=2", script, cwd=tmp_path)
    segments = [line for line in job.stdout.splitlines() if "/dev/shm/mpich" in line]
    assert job.returncode == 0 and segments and all(line.endswith("(deleted)") for line in segments)


def test_a_job_resumes_after_a_crash(tmp_path):
    (calm := tmp_path / "calm").mkdir()
    expected = run(*LAUNCH, "--nproc_per_node=2", FAILING, calm, "never", cwd=calm).stdout.splitlines()
    (tmp_path / "0_3.distcp").write_text("what a crash left of a later checkpoint")
    job = run(*LAUNCH, "--nproc_per_node=2", "--max_restart=1", FAILING, tmp_path, "crash", cwd=tmp_path)
    assert job.returncode == 0 and "Rank 1 was killed by signal 9" in job.stderr, job.stderr
    assert job.stdout.splitlines() == ["from step 0", "from step 3", expected[1]]
    assert_no_process_is_left(tmp_path)
    with pytest.raises(ValueError, match="2 ranks saved"):
        dist.load_state_dict({}, tmp_path)


def test_the_ranks_end_with_a_launcher_that_is_killed(tmp_path):
    command = [*LAUNCH, "--nproc_per_node=2", FAILING, tmp_path, "stall"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | SHARED_MEMORY_ONLY | {"TMPDIR": tmp_path}
    ) as launcher:
        try:
            eventually((tmp_path / "stalled").exists)
        finally:
            launcher.kill()
    assert_no_process_is_left(tmp_path)


@pytest.mark.parametrize("way", ["early", "raise"])
def test_an_error_ends_a_job_under_mpiexec(tmp_path, way):
    job = run(mpiexec(), "-n", 2, sys.executable, FAILING, tmp_path, way)
    assert re.search("Rank 1 of 2 failed.*rank one is unwell", job.stderr, re.DOTALL), job.stderr
    assert job.returncode == 1 or "signaled with Killed" in job.stderr  # which gforker leaves out of its status
    assert_no_process_is_left(tmp_path)


SPAWNING = """
import paddle, paddle.distributed as dist

def work(offset):
    total = paddle.to_tensor(dist.get_rank() + offset)
    dist.all_reduce(total)
    return dist.get_rank(), total.item()

def fail():
    assert dist.get_rank() == 0, "rank one is unwell"
    dist.barrier()

if __name__ == "__main__":
    print([queue.get() for queue in dist.spawn(work, (10,), 2, join=False).return_queues])
    dist.spawn(fail, nprocs=2)
"""


def test_spawn(tmp_path):
    (script := tmp_path / "main.py").write_text(SPAWNING)
    job = run(sys.executable, script)
    assert job.stdout == "[(0, 21), (1, 21)]\n", job.stderr
    assert re.search("RuntimeError: Rank 1 exited.*AssertionError: rank one is unwell", job.stderr, re.DOTALL)


def test_one_process_loads_no_mpi(tmp_path):
    (script := tmp_path / "alone.py").write_text(
        "import sys, paddle\nfrom paddle.distributed import fleet\nfleet.init(is_collective=True)\n"
        "paddle.distributed.all_reduce(paddle.ones([1]))\nprint('mpi4py' in sys.modules, sys.argv[1:])"
    )
    assert run(*LAUNCH, script, "--rank", "x", cwd=tmp_path).stdout == "False ['--rank', 'x']\n"


def test_ranks_find_their_place_and_their_cores_under_slurm(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(12), raising=False)
    monkeypatch.setattr("yuloh.engine.cpu.threads.MOST_THREADS", 12)
    monkeypatch.setattr(Path, "read_text", lambda path: "max 100000")  # no quota
    for name, value in {"PROCID": 5, "NTASKS": 8, "LOCALID": 2}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (dist.get_world_size(), thread_count.__wrapped__()) == (1, 12)  # a batch script, not a step of srun
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", "3(x2),2")
    assert (dist.get_rank(), dist.get_world_size(), dist.ParallelEnv().device_id) == (5, 8, 2)
    assert thread_count.__wrapped__() == 4


@pytest.fixture
def hosts():
    """Two network namespaces, by address, with a cable between them and no other connection."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    spaces = {f"192.0.2.{number}": f"yuloh-{os.getpid()}-{number}" for number in (1, 2)}
    first, second = spaces.values()
    with contextlib.ExitStack() as stack:
        for space in spaces.values():
            if (made := run("ip", "netns", "add", space)).returncode:
                pytest.skip(f"cannot make a network namespace: {made.stderr}")
            stack.callback(run, "ip", "netns", "delete", space)
        cable = run("ip", "-n", first, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", second)
        if cable.returncode:
            pytest.skip(f"cannot join network namespaces: {cable.stderr}")
        for address, space in spaces.items():
            # An IPv6 address would be unusable for its first second, so the cable gets none.
            run("ip", "-n", space, "link", "set", "cable", "addrgenmode", "none")
            for step in (f"address add {address}/24 dev cable", "link set cable up", "link set lo up"):
                run("ip", "-n", space, *step.split()).check_returncode()
        # Linux takes up to a second to report the link as running, and until then MPI finds no interface.
        eventually(
            lambda: all("state UP" in run("ip", "-n", s, "link", "show", "cable").stdout for s in (first, second))
        )
        yield spaces


def test_ranks_on_separate_hosts(hosts, tmp_path):
    if not (hydra := shutil.which("mpiexec.hydra", path=sysconfig.get_path("scripts"))):
        pytest.skip("needs the MPICH wheel")
    (here, own), (_, other) = hosts.items()
    (shell := tmp_path / "rsh").write_text(f'#!/bin/sh\nshift\nexec ip netns exec {other} sh -c "$*"\n')
    shell.chmod(0o755)
    names = ["check_messages_and_objects", "check_data_parallel_with_sync_batch_norm", "check_pipeline_parallel"]
    job = run(
        *("ip", "netns", "exec", own, hydra, "-launcher", "rsh", "-launcher-exec", shell, "-localhost", here),
        *("-hosts", ",".join(hosts), "-n", 2, sys.executable, CHECKS, tmp_path, *names),
        MPIR_CVAR_CH4_NETMOD="ofi",
        FI_PROVIDER="tcp",
        FI_TCP_IFACE="cable",
        MPIEXEC_TIMEOUT="120",
    )
    assert job.returncode == 0 and all(job.stdout.count(name) == 2 for name in names), job.stderr
    received = run("ip", "netns", "exec", other, "cat", "/sys/class/net/cable/statistics/rx_bytes")
    assert int(received.stdout) > 400 * 300 * 4  # the tensor that goes around the ring


def launched_on(hosts, folder, *arguments):
    """Runs the launcher on each host, in a folder of its own, and gives each one's status and output."""
    environment = os.environ | {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "cable"}
    launchers = []
    for space in reversed(hosts.values()):
        (home := folder / f"{space}'s $folder").mkdir()
        command = ["timeout", "-k", "20", "100", "ip", "netns", "exec", space, *LAUNCH, *map(str, arguments)]
        with (home / "output").open("w") as output:
            launchers.insert(
                0, (subprocess.Popen(command, cwd=home, env=environment, stdout=output, stderr=output), home)
            )
    results = [(launcher.wait(), (home / "output").read_text()) for launcher, home in launchers]
    eventually(lambda: not any(run("ip", "netns", "pids", space).stdout for space in hosts.values()))
    return results


def test_the_launcher_joins_machines(hosts, tmp_path):
    names = ["check_messages_and_objects", "place"]
    results = launched_on(hosts, tmp_path, "--ips", ",".join(hosts), "--nproc_per_node=2", CHECKS, tmp_path, *names)
    assert all(status == 0 and output.count("passed") == 2 for status, output in results), results
    assert "rank 2 is number 0 on one of 2 machines" in results[1][1]


def test_a_failure_on_one_machine_ends_the_others(hosts, tmp_path):
    master = f"--master={next(iter(hosts))}:7001"
    first, second = launched_on(hosts, tmp_path, "--nnodes=2", master, FAILING, tmp_path, "early")
    assert first[0] != 0 and "another machine's output" in first[1], first
    assert second[0] == 1 and "rank one is unwell" in second[1], second


def test_a_machine_does_not_wait_for_ever_for_the_others(hosts, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_PG_TIMEOUT", "1000")
    ((status, output),) = launched_on(dict([*hosts.items()][1:]), tmp_path, "--ips", ",".join(hosts), FAILING)
    assert status == 1 and "did not all meet" in output, output


def test_machines_resume_after_a_crash(hosts, tmp_path):
    results = launched_on(hosts, tmp_path, "--ips", ",".join(hosts), "--max_restart=1", FAILING, tmp_path, "crash")
    assert all(status == 0 and "from step 3" in output for status, output in results), results


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("", "2:4", "", -1), "grow or shrink"),
        (("", "2", "", 0), "needs --master"),
        (("", "2", "etcd://127.0.0.1:2379", 0), "HOST:PORT"),
        (("127.0.0.1,127.0.0.1", "3", "", 0), "lists 2"),
        (("127.0.0.1,127.0.0.1", "1", "", -1), "cannot tell"),
        (("", "2", "127.0.0.1:7001", 2), "below 2"),
    ],
)
def test_unclear_machines_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        machines_of(*arguments)
