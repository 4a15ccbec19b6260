"""Model files written by Paddle 2.6.2 and 3.3.1 load and compute what Paddle did, and bad ones are refused."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

from paddle import inference
from yuloh.engine.source import Source
from yuloh.formats import pdmodel, pir
from yuloh.formats.pdmodel import Attr, AttrKind
from yuloh.formats.reading import load_model
from yuloh.program.definitions import definition_of
from yuloh.program.vocabulary.entry import Entry
from yuloh.program.vocabulary.pir import IGNORED, TERMS

OLD, NEW = FOLDERS = [Path(__file__).parent / "fixtures" / f"paddle-{version}" for version in ("2.6.2", "3.3.1")]
MODELS = ["convnet", "sequence", "control", "operators"]
both = pytest.mark.parametrize("folder", FOLDERS, ids=["pdmodel", "json"])


def contents(folder, name):
    params = folder / f"{name}.pdiparams"
    if name == "convnet":
        program = (folder / f"{name}.{'pdmodel' if folder == OLD else 'json'}").read_bytes()
    else:
        program = gzip.decompress((folder / f"{name}.gz").read_bytes())
    return program, params.read_bytes() if params.exists() else b""


def run(folder, name, program, params):
    config, arrays = inference.Config(), np.load(folder / f"{name}.npz")
    config.set_model_buffer(program, len(program), params, len(params))
    return inference.create_predictor(config).run([arrays[key] for key in arrays if not key.startswith("arr_")])


def check(folder, name, outputs):
    expected = [array for key, array in np.load(folder / f"{name}.npz").items() if key.startswith("arr_")]
    for index, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
        np.testing.assert_allclose(output.numpy(), wanted, 1e-5, 1e-5, err_msg=f"output {index}", strict=True)


@both
@pytest.mark.parametrize("name", MODELS)
def test_models_compute_what_paddle_did(folder, name):
    check(folder, name, run(folder, name, *contents(folder, name)))


def test_uncommon_operators_compute_what_paddle_did():
    check(NEW, "uncommon", run(NEW, "uncommon", *contents(NEW, "uncommon")))


def test_an_exported_assertion_stops_the_run():
    config, (program, _) = inference.Config(), contents(NEW, "control")
    config.set_model_buffer(program, len(program), b"", 0)
    with pytest.raises(ValueError, match="assert: the condition is false"):
        inference.create_predictor(config).run([np.full((2, 2), 100, "float32")])


@pytest.mark.parametrize("name", MODELS)
def test_programs_survive_serialization(name):
    text, message = contents(NEW, name)[0], pdmodel.parse(contents(OLD, name)[0])
    assert json.loads(pir.serialize(pir.parse(text))) == json.loads(text)
    assert pdmodel.parse(pdmodel.serialize(message)) == message


@pytest.mark.parametrize("start", ["\ufeff", "\n", " \r\n\r\n"])
def test_a_program_that_an_editor_saved_again_reads_the_same(start):
    program, params = contents(NEW, "convnet")
    edited = start + json.dumps(json.loads(program), indent=2).replace("\n", "\r\n")
    check(NEW, "convnet", run(NEW, "convnet", edited.encode(), params))


def test_a_program_saved_as_not_trainable_has_no_flags():
    program, params = contents(NEW, "sequence")
    file = pir.parse(program)
    file.trainable = False
    program = pir.serialize(file)
    assert b'"OA"' not in program
    check(NEW, "sequence", run(NEW, "sequence", program, params))


@both
def test_a_loaded_model_names_its_ends_and_lays_out_its_filters(folder):
    model = load_model(*contents(folder, "convnet"))
    block = model.program.global_block()
    assert (model.feeds, len(model.fetches), block.var("image").sizes) == (["image"], 2, (-1, 3, -1, -1))
    assert model.parameters["conv2d_0.w_0"]._data.transpose(2, 3, 1, 0).flags.c_contiguous
    assert not any(op.references for op in block.ops), "constant operands become attributes"


def test_every_term_speaks_of_slots_and_attributes_that_exist():
    for name, term in TERMS.items():
        if isinstance(entry := definition_of(term.type), Entry):
            inputs = {slot.name for slot in (*entry.inputs, *entry.steering)}
            words = {part for word in term.operands for part in word.split("|")}
            assert words <= {*inputs, *entry.attributes, IGNORED}, name
            assert set(term.results) <= {IGNORED, *(slot.name for slot in entry.outputs)}, name


def refused(program, params, cause, kind=ValueError):
    with pytest.raises(kind, match=f"cannot load .*{cause}"):
        load_model(program, params)


@both
def test_errors_name_the_file(folder, tmp_path):
    program, params = contents(folder, "convnet")
    (tmp_path / "cut.model").write_bytes(program[: len(program) // 2])
    (tmp_path / "cut.pdiparams").write_bytes(params[:-5])
    refused(tmp_path / "cut.model", params, "cut.model: it is truncated")
    refused(program, tmp_path / "cut.pdiparams", "cut.pdiparams: it is truncated")
    refused(program, tmp_path / "absent.pdiparams", "absent.pdiparams: there is no such")
    refused(params, program, "the program in memory")
    refused(b"", params, "holds no program")


@both
def test_the_parameters_of_another_model_are_refused(folder):
    program, params = contents(folder, "convnet")
    refused(program, contents(folder, "sequence")[1], "bytes are left")
    refused(contents(folder, "sequence")[0], params, "tensors, but the program has")
    refused(program, params.replace(b"\x10\x08\x10\x03", b"\x10\x03\x10\x08"), "belong together")


def test_a_size_that_the_file_cannot_hold_allocates_nothing():
    description = b"\x08\x05\x10" + b"\xff" * 6 + b"\x7f"
    refused(contents(NEW, "convnet")[0], bytes(16) + bytes([len(description), 0, 0, 0]) + description, "truncated")


def test_all_unknown_operators_are_listed_and_none_reaches_python():
    file = pdmodel.parse(contents(OLD, "control")[0])
    file.blocks[0].ops += [pdmodel.Op("py_func"), pdmodel.Op("load")]
    file.blocks[1].ops += [pdmodel.Op("warp_drive"), pdmodel.Op("print")]
    refused(pdmodel.serialize(file), None, "not supported: load, print, py_func, warp_drive$", NotImplementedError)
    text = contents(NEW, "control")[0].replace(b'"1.multiply"', b'"1.py_func"').replace(b'"1.add"', b'"custom_op.add"')
    refused(text, None, "not supported: custom_op.add, py_func$", NotImplementedError)


def branching(parents, children):
    """A legacy program in which block `i` runs block `children[i]`."""
    blocks = [pdmodel.Block(parent) for parent in parents]
    blocks[0].vars.append(pdmodel.Var("c", dtype=np.dtype(bool), persistable=True))
    for block, child in zip(blocks, children):
        attrs = {"sub_block": Attr(AttrKind.BLOCK, child), "is_scalar_condition": Attr(AttrKind.BOOL, True)}
        block.ops.append(pdmodel.Op("conditional_block", {"Cond": ["c"]}, {}, attrs))
    return pdmodel.serialize(pdmodel.Program(blocks))


def test_blocks_must_form_a_shallow_tree():
    refused(branching([-1, 0, 1], [1, 2, 1]), None, "do not form a tree")
    refused(branching([0], [0]), None, "do not form a tree")
    refused(branching([-1], [7]), None, "runs block 7")
    refused(branching(range(-1, 2000), range(1, 2001)), None, "nest more than")
    block = pir.Block()
    for _ in range(40):
        block = pir.Block([], [pir.Op("1.if", blocks=[block])])
    refused(pir.serialize(pir.Program(block)), None, "nest more than")
    refused(b'{"a":' * 100_000, None, "nests too deep")


@both
def test_a_value_must_be_written_before_it_is_read(folder):
    codec = pdmodel if folder == OLD else pir
    file = codec.parse(contents(folder, "convnet")[0])
    ops = (file.blocks[0] if folder == OLD else file.block).ops
    ops.insert(0, ops.pop(-4))
    refused(codec.serialize(file), None, "before")


@both
def test_no_text_of_a_file_reaches_generated_source(folder, monkeypatch):
    lines, add = [], Source.add
    monkeypatch.setattr(Source, "add", lambda self, *given: lines.extend(given) or add(self, *given))
    program, params = contents(folder, "convnet")
    # The same length and order as before, and no longer Python.
    program = re.sub(rb"(conv2d|linear)_(\d)\.([wb])_0", rb"\1_\2.\3'$", program).replace(b"image", b"');$(")
    check(folder, "convnet", run(folder, "convnet", program, params))
    assert lines and not [line for line in lines if "$" in line]
