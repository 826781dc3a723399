"""The contract's update as one graph: in chunks of points, and in substeps where a step fails."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from duhem.export.file.graph import IR_VERSION, OPSET
from duhem.export.file.update.builder import Builder, Value
from duhem.export.file.update.local import units
from duhem.export.file.update.rows import Scope
from duhem.export.file.update.step import Step
from duhem.material.equations.algebra import IDENTITY, invariants
from duhem.material.equations.expr import flatten, inputs
from duhem.material.equations.program import Program
from duhem.material.equations.step import SUBSTEPS
from duhem.material.equations.variables import GREEN, LAST_TEMPERATURE, TEMPERATURE
from duhem.material.tensors import COMPONENT, pack, unpack

_CHUNK = 512
"""Points: enough to hide the cost of starting a node, and few enough to stay in the cache."""


def update_model(program: Program, tangent: bool = True) -> onnx.ModelProto:
    """docs/reference/formats.md lists its inputs and outputs."""
    builder, size = Builder(), program.state.size
    given = {"F": (3, 3), "state": (size,), "dt": ()}
    given |= {x.name: (x.size,) * bool(x.components) for x in program.equations.inputs.variables}
    made: dict[str, tuple[int, ...]] = {"S": (3, 3), "P": (3, 3)} | (
        {"dP_dF": (3, 3, 3, 3)} if tangent else {}
    )
    made |= dict.fromkeys(("energy", "dissipation", "range_ratio", "converged"), ())
    made["new_state"] = (size,)
    widths = [int(np.prod(shape)) for shape in given.values()]
    ends = np.cumsum([0, *(int(np.prod(x)) for x in made.values())])

    def whole(*arguments: Value) -> list[Value]:
        table = builder.joined(
            [x.reshape(-1, n) for x, n in zip(arguments, widths, strict=True)], 1
        )
        count = table.size(0)
        chunks = ((count + (_CHUNK - 1)) / _CHUNK)("Max", [1])
        length = ((count + chunks - 1) / chunks)("Max", [1])
        # A spare point has det F = 0, so it is passed over.
        table = table("Pad", builder.joined([[0, 0], chunks * length - count, [0]]))
        table = table.reshape(chunks, length, sum(widths))

        def chunk(number: Value) -> list[Any]:
            rows = table[number]("Transpose").reshape(sum(widths), 1, 1, -1)
            return [
                True,
                _Chunk(program, rows, tangent).results().reshape(int(ends[-1]), -1)("Transpose"),
            ]

        (found,) = builder.loop(chunks.reshape(), [], chunk)
        found = found.reshape(-1, int(ends[-1]))
        parts = {
            name: found("Slice", [0, start], builder.joined([count, [end]])).reshape(-1, *shape)
            for (name, shape), start, end in zip(made.items(), ends, ends[1:], strict=False)
        }
        return [part > 0.5 if name == "converged" else part for name, part in parts.items()]

    graph, results = builder.graph([Value(builder, name) for name in given], whole)
    graph.name = "duhem"
    for node, name in zip(graph.node[-len(made) :], made, strict=True):
        node.output[0] = name
    kinds = dict.fromkeys(given, TensorProto.DOUBLE) | {
        k: x.kind for k, x in zip(made, results, strict=True)
    }
    for listed, shapes in ((graph.input, given), (graph.output, made)):
        del listed[:]
        listed.extend(
            helper.make_tensor_value_info(k, kinds[k], ["n", *v]) for k, v in shapes.items()
        )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
    )


class _Chunk:
    """`rows` has F, the state, dt and any other inputs."""

    def __init__(self, program: Program, rows: Value, tangent: bool) -> None:
        self._program, self._tangent = program, tangent
        self._rows, self._builder = rows, rows.builder
        self._size, self._externals = program.state.size, program.equations.inputs.size
        self._width = 9 + 36 * tangent + 1 + self._size
        """Of a step's results, its moduli, whether it converged, and its new state."""

    def results(self) -> Value:
        rows, size, builder = self._rows, self._size, self._builder
        scope = _scope(rows).given(F=(rows, 9 + size + 1 + self._externals))
        F = inputs("F", 9).reshape(3, 3)
        H = F - IDENTITY
        strain = scope.rows(flatten(pack(H + H.T + H.T @ H) * 0.5))
        sound = rows.finite() & strain.finite() & (scope.rows([invariants(F)[2]]) > 0.0)
        sound &= ~(rows[9 + size : 10 + size] < 0.0)
        if self._program.depends_on_temperature:
            sound &= rows[[10 + size + self._temperature]] > 0.0
        given = builder.joined([strain, rows[9 : 10 + size + self._externals]])

        def attempt(number: Value, found: Value, waiting: Value) -> list[Any]:
            places = waiting.reshape(-1)("NonZero").reshape(-1)
            own = self._in_parts(
                given("Gather", places, axis=3), builder.constant([1, *SUBSTEPS])[number]
            )
            spread = (waiting.number().reshape(-1)("CumSum", 0) - 1.0)("Cast", to=TensorProto.INT64)
            own = own("Gather", spread, axis=3)
            done = waiting & (own[[self._width - size - 1]] > 0.5)
            return [(waiting := waiting & ~done).any(), done.where(own, found), waiting]

        failed = builder.joined(
            [scope.zeros + np.zeros((self._width - size, 1, 1, 1)), rows[9 : 9 + size]]
        )
        found, _ = builder.loop(1 + len(SUBSTEPS), [failed, sound], attempt, sound.any())

        good = found[[self._width - size - 1]] > 0.5
        scope = _scope(rows).given(F=(good.where(rows[0:9], 0.0), 9), found=(found, self._width))
        values = inputs("found", self._width)
        S, outputs = unpack(values[:6]), []
        if self._tangent:
            moduli = values[9:45].reshape(6, 6) * [1, 1, 1, 0.5, 0.5, 0.5]
            moduli = moduli[COMPONENT][..., COMPONENT]
            pushed = np.tensordot(F, np.tensordot(F, moduli, (1, 2)), (1, 1)).transpose(0, 2, 1, 3)
            outputs = flatten(pushed + np.multiply.outer(IDENTITY, S).transpose(0, 2, 1, 3))
        return scope.rows(flatten(S, F @ S, outputs, values[6:9], values[-size - 1 :]))

    @property
    def _temperature(self) -> int:
        return int(self._program.equations.inputs.slices[TEMPERATURE.name].start)

    def _in_parts(self, given: Value, count: Value) -> Value:
        """Along a straight line in the Green strain and, if it expands, in the temperature."""
        program, builder, size, parts = self._program, self._builder, self._size, count.number()
        end, first, dt = given[0:6], given[6 : 6 + size], given[6 + size : 7 + size] / parts
        external = given[7 + size : 7 + size + self._externals]
        base = _scope(given, program.weights)
        rise: Any = None
        if program.expands:
            last = first[[program.state.slices[LAST_TEMPERATURE.name].start]]
            rise = (last > 0.0).where(external[[self._temperature]] - last, 0.0)
            rise *= np.eye(self._externals)[self._temperature, :, None, None, None]

        def part(
            number: Value, state: Value, sums: Value, good: Value, *slopes: Value
        ) -> list[Any]:
            share = (number.number() + 1.0) / parts
            rest = -share + 1.0
            values = {
                "strain": (end + rest * (first[0 : GREEN.size] - end), 6),
                "state": (state, size),
                "dt": (dt, 1),
            }
            if self._externals:
                values["external"] = (
                    external if rise is None else external - rest * rise,
                    self._externals,
                )
            step = Step(base.given(False, **values), program, state)
            new = step.results
            sums = builder.joined([new[0:7], sums[7:8] + new[7:8], sums[8:9]("Max", new[8:9])])
            if self._tangent:
                strain = units(base, 6) * share
                whole = lambda: [*step.along(strain, None), slopes[1]]  # noqa: E731
                slopes = (
                    *builder.branch(parts < 2.0, whole, lambda: step.along(strain, slopes[1])),
                )
            return [(good := good & step.good).any(), step.new_state, sums, good, *slopes]

        carried = [first, base.zeros + np.zeros((9, 1, 1, 1)), base.zeros < 1.0]
        if self._tangent:
            # A whole step has no use for the change of the state, which is large.
            rows = (count > 1)("Cast", to=TensorProto.INT64).reshape(1) * program.own_state.size
            still = builder.joined([rows, [6, 1], given.size(3)])("ConstantOfShape").number()
            carried += [units(base, 6), still]
        state, sums, good, *slopes = builder.loop(count, carried, part)
        moduli = [one.reshape(36, 1, 1, -1) for one in slopes[:1]]
        for one in moduli:
            good &= one.finite()
        return builder.joined([sums, *moduli, good.number(), state])


def _scope(rows: Value, weights: Any = None) -> Scope:
    zeros = rows[0:1]("Shape")("ConstantOfShape").number()
    return Scope(rows.builder, weights or {}, zeros)
