PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup run test lint differential libraries reference gpu-test gpu-benchmark installs large fuzz neon

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

run: setup
	$(BIN)/yuloh run examples/train_digits.py

test: setup
	$(BIN)/pytest -q

# PADDLE_PYTHON is an interpreter that has paddlepaddle 3.3.1. ONLY is a regular expression for function names.
differential: setup
	PYTHONPATH=tests $(BIN)/python -m differential $(or $(PADDLE_PYTHON),$(error set PADDLE_PYTHON)) --only '$(ONLY)'

.venv/installed-cuda: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,cuda]'
	touch $@

# These two need an NVIDIA GPU. TORCH_PYTHON is an interpreter that has a CUDA build of PyTorch.
gpu-test: .venv/installed-cuda
	YULOH_TEST_GPU=1 $(BIN)/pytest -q tests/gpu
	$(BIN)/yuloh run examples/train_digits.py --device gpu

gpu-benchmark: .venv/installed-cuda
	$(BIN)/python benchmarks/race/gpu.py --peers $(or $(TORCH_PYTHON),$(error set TORCH_PYTHON))

reference: setup
	$(BIN)/python docs/write_reference.py docs/reference

# The next four are too slow or too needy for `make test`. See docs/reliability.md.
installs: setup
	PYTHONS='$(PYTHONS)' $(BIN)/pytest -qs tests/slow/test_installs.py

large: setup
	$(BIN)/pytest -q tests/slow/test_large_tensors.py

fuzz: setup
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	PYTHONPATH=tests $(BIN)/python -m fuzz $(or $(SECONDS_EACH),60)
	FUZZ_EXAMPLES=$(or $(EXAMPLES),50) FUZZ_SEED=$(or $(SEED),1) $(BIN)/pytest -q tests/faults/test_fuzzing.py

neon: setup
	tests/slow/emulated_arm.sh -m pytest -q $(or $(TESTS),tests/engine)

# LIBRARIES is a folder of Paddle's libraries: see docs/libraries.md.
libraries: setup
	$(BIN)/python benchmarks/libraries $(ARGS) --peer $(or $(PADDLE_PYTHON),$(error set PADDLE_PYTHON)) --libraries $(or $(LIBRARIES),$(error set LIBRARIES))

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
