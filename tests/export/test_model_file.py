import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from specimens import points, random_program, surface, with_limits

import duhem
from duhem.export.compiler.stages import generate
from duhem.export.compiler.templates import render
from duhem.export.file import model as model_file
from duhem.export.file.model import read_model, write_model
from duhem.material.equations.expr import inputs
from duhem.material.equations.monitor import RangeMonitor
from duhem.material.equations.step import unknowns
from duhem.material.frameworks import Architecture
from duhem.material.training.options import MOST_POINTS
from duhem.material.training.selection.general import with_points

PROGRAM = with_limits(random_program(Architecture("gsm", "tensor", 6, "plastic"), seed=3))
POINTS = with_limits(random_program(points("gsm", "plastic"), seed=2, spread=0.1))


@pytest.fixture
def path(tmp_path):
    write_model(PROGRAM, tmp_path / "model.onnx", runnable=False)
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("form", [points("dp", "viscoplastic"), surface("kinematic", points=4)])
def test_a_model_of_the_most_points_is_within_the_limits(form, path):
    program = with_limits(random_program(with_points(form, MOST_POINTS), seed=0))
    write_model(program, path, runnable=False)
    assert read_model(path).assembly.points == MOST_POINTS


def test_a_program_comes_back_the_same(path):
    again = read_model(path)
    assert (again.equations, again.monitor) == (PROGRAM.equations, PROGRAM.monitor)
    assert again.record == PROGRAM.record
    for name, array in PROGRAM.weights.items():
        assert np.array_equal(again.weights[name], array)


def test_points_come_back_the_same(path):
    write_model(POINTS, path, runnable=False)
    again = read_model(path)
    assert (again.equations, again.monitor) == (POINTS.equations, POINTS.monitor)
    assert again.assembly.law.outputs == POINTS.assembly.law.outputs
    assert (again.assembly.parameters == POINTS.assembly.parameters).all()
    assert (again.assembly.measures, again.state) == (POINTS.assembly.measures, POINTS.state)


def set_metadata(model, key, value):
    next(entry for entry in model.metadata_props if entry.key == key).value = value


def function(model, name="step"):
    return next(one for one in model.functions if one.name == name)


def first(model, operator):
    return next(node for node in function(model).node if node.op_type == operator)


def change(model, **entries):
    header = json.loads(model.metadata_props[1].value)
    set_metadata(model, "duhem.model", json.dumps(header | entries))


def rename(model, name, variable=1):
    state = json.loads(model.metadata_props[1].value)["state"]
    state[variable]["name"] = name
    change(model, state=state)


def weight(model):
    return next(x for x in function(model).node if x.output == ["log_moduli"]).attribute[0].t


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.ClearField("metadata_props"), "not a duhem model"),
        (lambda m: set_metadata(m, "duhem.version", "4"), "version '4'.*Upgrade"),
        (lambda m: set_metadata(m, "duhem.model", "{"), "metadata is incomplete"),
        (lambda m: change(m, description={"error": "none"}), "of the wrong kind"),
        (lambda m: change(m, description=[]), "of the wrong kind"),
        (lambda m: rename(m, "x\n*INCLUDE"), "of the wrong kind"),
        (lambda m: rename(m, "branch_2"), "two of its variables have one name"),
        (lambda m: rename(m, "other", 0), "does not start with the strain"),
        (lambda m: change(m, unknowns=5), "do not fit"),
        (lambda m: change(m, range_state=["x */"]), "metadata is incomplete"),
        (lambda m: change(m, range_state=["time"] * 2), "entries of its range do not fit"),
        (lambda m: setattr(first(m, "Exp"), "op_type", "Loop"), "'Loop' is not allowed"),
        (lambda m: setattr(first(m, "Exp"), "domain", "com.other"), "domain"),
        (lambda m: function(m).node.remove(first(m, "Log")), "do not fit"),
        (lambda m: function(m).node.remove(first(m, "Concat")), "'guess' has 0 entries"),
        (lambda m: setattr(weight(m), "data_location", TensorProto.EXTERNAL), "another file"),
        (lambda m: setattr(weight(m), "data_type", TensorProto.FLOAT), "not float64"),
        (lambda m: setattr(weight(m), "raw_data", np.full(6, np.nan).tobytes()), "not finite"),
        (lambda m: weight(m).dims.append(10**12), "does not fill its shape"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(path, damage, message):
    model = onnx.load(path)
    damage(model)
    path.write_bytes(model.SerializeToString())
    with pytest.raises(duhem.InputError, match=f"model.onnx: .*{message}"):
        duhem.load(path)


def resize(model, **sizes):
    change(model, points=json.loads(model.metadata_props[1].value)["points"] | sizes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: resize(m, count=3), "'parameters' has"),
        (lambda m: resize(m, shared=4), "maps do not fit"),
        (lambda m: resize(m, states=7), "state does not fit"),
        (lambda m: resize(m, unknowns=2), "do not fit"),
        (lambda m: resize(m, count=10**9), "of the wrong kind"),
        (lambda m: m.functions.remove(function(m, "point")), "'guess' has 0 entries"),
        (
            lambda m: setattr(function(m, "point").node[-1], "op_type", "Loop"),
            "'Loop' is not allowed",
        ),
        (lambda m: change(m, points=None), "do not fit"),
    ],
)
def test_a_damaged_file_of_points_is_refused(path, damage, message):
    write_model(POINTS, path, runnable=False)
    damage(model := onnx.load(path))
    path.write_bytes(model.SerializeToString())
    with pytest.raises(duhem.InputError, match=f"model.onnx: .*{message}"):
        duhem.load(path)


def test_the_range_and_the_model_must_keep_to_their_own(path):
    e = PROGRAM.equations
    peeking = replace(e, energy=[inputs("state", PROGRAM.state.size)[-1]])
    for changes, message in (
        ({"equations": peeking}, "read the entries of its range"),
        ({"monitor": RangeMonitor(ratio=unknowns(1)[0])}, "range reads the unknowns"),
    ):
        write_model(replace(PROGRAM, **changes), path, runnable=False)
        with pytest.raises(duhem.InputError, match=message):
            read_model(path)


def test_a_file_that_is_cut_short_or_too_large_is_refused(path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_VALUES", 100)
    with pytest.raises(duhem.InputError, match="past the limit of 100 nodes"):
        duhem.load(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(duhem.InputError, match="copied whole"):
        duhem.load(path)
    path.write_bytes(bytes(model_file.MAX_BYTES + 1))
    with pytest.raises(duhem.InputError, match="past the limit of 64 MiB"):
        duhem.load(path)


def test_no_name_reaches_the_c_source(path):
    model, hostile = onnx.load(path), 'x"); */ injected(); /*\n'
    weight(model).name = hostile
    for node in (node for one in model.functions for node in one.node):
        node.input[:] = [hostile if name == "log_moduli" else name for name in node.input]
        if node.op_type == "Constant" and node.attribute[0].t.name == "log_moduli":
            node.attribute[0].t.name = hostile
    model.metadata_props.append(onnx.StringStringEntryProto(key=hostile, value=hostile))
    function(model).node.append(helper.make_node("Neg", ["dt[0]"], [hostile + "1"], name=hostile))
    F = [np.diag([1.01, 1, 0.99])]
    before = duhem.load(path).update(F, state := np.zeros((1, PROGRAM.state.size)), 1)
    path.write_bytes(model.SerializeToString())
    program = read_model(path)
    source = render("kernel.c", code=generate(program), entry="update", data_offset=16)
    assert "injected" not in source
    assert np.allclose(duhem.load(path).update(F, state, 1).S, before.S, rtol=1e-12)
