"""A short elementwise formula that a product or a convolution applies to its sums before they leave the registers."""

from __future__ import annotations

from typing import Literal, NamedTuple

from yuloh.engine.cpu.kernels.arithmetic import apply
from yuloh.engine.cpu.language import Expr, Kernel
from yuloh.engine.fusion import Step

# An operand is the sums themselves, one number, a number for each column, or laid out like the result.
Role = Literal["sums", "scalar", "columns", "alike"]


class Finish(NamedTuple):
    steps: tuple[Step, ...]  # the last is the result
    roles: tuple[Role, ...]

    def of(self, k: Kernel, sums: Expr, offset: Expr, column: Expr, mask: Expr | None) -> Expr:
        """For a vector of columns that lies at an offset in the result."""
        values: list[Expr] = []
        for operation, dtype, inputs in self.steps:
            if operation != "load":
                values.append(apply(str(operation), dtype, [values[index] for index in inputs]))
            elif (role := self.roles[inputs[0]]) == "sums":
                values.append(sums)
            else:
                operand, at = k.pointer(("finish", inputs[0]), dtype), offset if role == "alike" else column
                values.append(operand.load() if role == "scalar" else (operand + at).load(sums.lanes, mask))
        return values[-1].splat(sums.lanes)
