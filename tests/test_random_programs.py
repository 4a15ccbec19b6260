"""Random programs give the same results with and without each pass, and on both back ends."""

import os

import pytest
from random_programs import RandomProgram, assert_all_close, operator_counts

from yuloh.engine import passes as engine_passes
from yuloh.program.passes import apply_passes

ROUNDS = int(os.environ.get("YULOH_TEST_ROUNDS", 1))  # raise it to search for longer
REWRITES = [
    "fc_fuse_pass",
    "skip_layernorm_fuse_pass",
    "preln_residual_bias_fuse_pass",
    "conv_bn_fuse_pass",
    "constant_folding_pass",
    "common_subexpression_elimination_pass",
    "dead_code_elimination_pass",
    "decompose_pass",
]


def test_passes_keep_the_results_of_inference_and_of_training():
    changed = set()
    for seed in range(10 * ROUNDS):
        trains = seed % 2 == 1
        case = RandomProgram(seed, gradients=trains, unknown_batch=seed % 5 == 4)
        expected = case.run()
        for names in [*([name] for name in REWRITES), case.rng.permutation(REWRITES)]:
            optimized = apply_passes(case.program, names, case.results, scope := case.new_scope())
            if operator_counts(optimized) != operator_counts(case.program):
                changed.add(" ".join(names))
                assert_all_close(case.run(optimized, scope), expected, note=f"seed {seed} after {names}")
    assert changed >= set(REWRITES)


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_a_program_differentiated_after_the_passes_has_the_same_gradients(seed):
    plain, rewritten = (RandomProgram(100 + seed, gradients=False) for _ in range(2))
    names = plain.rng.permutation(REWRITES).tolist()
    rewritten.program = apply_passes(rewritten.program, names, [*rewritten.results, *rewritten.leaves])
    for variables in (rewritten.results, rewritten.leaves):
        variables[:] = [rewritten.program.global_block().var(var.name) for var in variables]
    plain.differentiate()
    rewritten.differentiate()
    assert_all_close(rewritten.run(), plain.run())


@pytest.mark.parametrize("name", ["sink_views", "merge_duplicates"])
@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_engine_passes_keep_the_results(name, seed, backend, monkeypatch):
    case = RandomProgram(200 + seed)
    with backend("numpy"):
        expected = case.run()
        monkeypatch.setattr(engine_passes, name, lambda graph: graph)
        assert_all_close(case.run(case.program.copy()), expected)


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_widening_halves_changes_only_the_rounding(seed):
    half, double = (
        RandomProgram(300 + seed, 8, dtype, gradients=False).run(runs=1) for dtype in ("float16", "float64")
    )
    assert_all_close(half, [array.astype("float16") for array in double], 1e-2)


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_kernels_agree_with_numpy_on_whole_programs(seed, backend):
    dtype, tolerance = ("float64", 1e-9) if seed % 4 == 3 else ("float32", 2e-4)
    case = RandomProgram(400 + seed, steps=10, dtype=dtype)
    with backend("numpy"):
        expected = case.run()
    with backend("kernels"):
        assert_all_close(case.run(case.program.copy()), expected, tolerance)
