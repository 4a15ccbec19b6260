"""A short elementwise formula that a product or a convolution applies to its sums before they leave the registers."""

from __future__ import annotations

from typing import Literal, NamedTuple

from yuloh.engine.cpu.kernels.arithmetic import apply
from yuloh.engine.cpu.language import Expr, Kernel, Pointer
from yuloh.engine.dtypes import DType
from yuloh.engine.fusion import Step

# An operand is the sums, a scalar, one known not to be NaN, a value for each column, or laid out like the result.
Role = Literal["sums", "scalar", "number", "columns", "alike"]


class Finish(NamedTuple):
    steps: tuple[Step, ...]  # the last is the result
    roles: tuple[Role, ...]

    def streams(self, k: Kernel, dtype: DType) -> list[Pointer]:
        return [k.pointer(("finish", index), dtype) for index, role in enumerate(self.roles) if role == "alike"]

    def of(self, k: Kernel, sums: Expr, offset: Expr, column: Expr, mask: Expr | None) -> Expr:
        """For a vector of columns that lies at an offset in the result."""
        values: list[Expr] = []
        for operation, dtype, inputs in self.steps:
            if operation != "load":
                values.append(apply(str(operation), dtype, [values[index] for index in inputs]))
            elif (role := self.roles[inputs[0]]) == "sums":
                values.append(sums)
            elif role in ("scalar", "number"):
                values.append(scalar := k.pointer(("finish", inputs[0]), dtype).load())
                if role == "number":  # which halves the cost of a maximum
                    k.intrinsic("llvm.assume", [scalar == scalar])
            else:
                at = offset if role == "alike" else column
                values.append((k.pointer(("finish", inputs[0]), dtype) + at).load(sums.lanes, mask))
        return values[-1].splat(sums.lanes)
