"""What an `assert` statement on a tensor becomes in an exported model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from yuloh.program.definitions import Definition, define
from yuloh.program.ir import OpDesc, Slots

if TYPE_CHECKING:
    from yuloh.program.execution import Frame


@define("assert")
class Assertion(Definition):
    """Stops the run unless `Cond` holds, and shows the first `summarize` elements of each of `Data`."""

    on_host = True

    def infer(self, op: OpDesc) -> None:
        """It has no outputs."""

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        if not inputs["Cond"][0]:
            shown = slice(count if (count := attrs.get("summarize", -1)) >= 0 else None)
            data = "".join(f"\n  {tensor.numpy().ravel()[shown]}" for tensor in inputs.get("Data", ()))
            raise ValueError(f"the condition is false{data}")
        return {}
