import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

import paddle


def python(*arguments, path=(), **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, **options)


def test_both_names_give_the_same_objects():
    import paddle.nn.functional as F
    import yuloh.nn.functional
    from paddle.distributed.fleet.utils import recompute
    from paddle.tensor.math import add

    assert paddle is yuloh and F is yuloh.nn.functional and F.__name__ == "yuloh.nn.functional"
    assert recompute is yuloh.distributed.fleet.recompute.recompute and add is paddle.add


def test_missing_names():
    with pytest.raises(ModuleNotFoundError, match=r"'paddle\.nn\.absent'"):
        importlib.import_module("paddle.nn.absent")
    with pytest.raises(AttributeError, match="'paddle' has no attribute 'absent'"):
        _ = paddle.absent
    assert importlib.util.find_spec("paddle.absent") is None and importlib.util.find_spec("paddle.version")


def test_pickling():
    items = [paddle.add, paddle.Tensor, paddle.float32, paddle.CPUPlace(), paddle.nn.Linear]
    assert pickle.loads(pickle.dumps(items)) == items
    assert pickle.loads(b"cpaddle.nn.layer.layers\nLayer\n.") is paddle.nn.Layer


def test_listing_and_star_import():
    names = {}
    exec("from paddle import *", names)
    assert {"add", "float32", "no_grad", "ParamAttr", "Model"} <= names.keys() <= {*dir(paddle)}
    assert {"nn", "optimizer", "distributed"} <= {*dir(paddle)}


def test_import_is_silent_and_leaves_heavy_modules_for_later():
    heavy = {"scipy", "PIL", "rich", "llvmlite", "yuloh.nn"}
    done = python("-W", "error", "-c", f"import sys, paddle; print(sorted({heavy} & sys.modules.keys()))")
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_importing_a_module_does_not_replace_the_function_of_its_name(tmp_path):
    (package := tmp_path / "extra").mkdir()
    (package / "__init__.py").write_text("from yuloh.extra.build import build")
    (package / "build.py").write_text("def build(): return 'built'")
    script = f"import paddle; paddle.__path__.append({str(tmp_path)!r}); paddle.extra\nimport paddle.extra.build\n"
    assert python("-c", script + "print(paddle.extra.build())").stdout == "built\n"


def test_run_wins_over_an_installed_paddle_in_children_too(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "paddle").mkdir()
    (site / "paddle/__init__.py").touch()
    (site / "sitecustomize.py").write_text("import builtins; builtins.MARK = 'customized'")
    script = """
        import multiprocessing, subprocess, sys

        def report():
            import paddle
            print(paddle.__name__, MARK, flush=True)

        if __name__ == "__main__":
            report()
            subprocess.run([sys.executable, "-c", "import paddle.version; print(paddle.__name__, MARK)"])
            child = multiprocessing.get_context("spawn").Process(target=report)
            child.start()
            child.join()
    """
    (path := tmp_path / "script.py").write_text(textwrap.dedent(script))
    assert python("-c", "import paddle; print(paddle.__name__, MARK)", path=[site]).stdout == "paddle customized\n"
    assert python("-m", "yuloh", "run", path, path=[site]).stdout == "yuloh customized\n" * 3


@pytest.mark.parametrize(
    ("ending", "code"), [("sys.exit(7)", 7), ("1 / 0", 1), ("os.kill(os.getpid(), 15)", -signal.SIGTERM)]
)
def test_run_behaves_like_python(tmp_path, ending, code):
    script = f"import os, sys\nprint(__name__, sys.argv, sys.path[0], input(), flush=True)\n{ending}"
    (tmp_path / "script.py").write_text(script)
    plain, ours = (
        python(*prefix, "script.py", "--help", "--", "a b", cwd=tmp_path, input="typed")
        for prefix in ([], ["-m", "yuloh", "run"])
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (code, plain.stdout, plain.stderr)


def test_run_without_a_script():
    done = python("-m", "yuloh", "run")
    assert done.returncode == 2 and "required: SCRIPT" in done.stderr


def test_the_command_tells_its_own_version():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert python("-m", "yuloh", "--version").stdout.startswith(f"Yuloh {project['version']}, ")
