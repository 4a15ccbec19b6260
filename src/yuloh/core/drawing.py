"""A picture of the history, for Graphviz."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from pathlib import Path

from yuloh.core.mode import CaptureError, current_mode
from yuloh.core.tensor import Tensor


def draw_history(outputs: Iterable[Tensor], folder: str) -> None:
    """Write a new DOT file into `folder`, with an arrow along each way that a gradient of `outputs` takes."""
    if current_mode().recorder:
        raise CaptureError("a program has no history to draw")
    nodes = list(dict.fromkeys(tensor._node for tensor in outputs if tensor._node))
    seen, lines = set(nodes), []
    for node in nodes:  # which grows meanwhile
        label = f"{node.name()}\n{node.spec.type}" if node.spec else node.name()
        lines.append(f"n{-node.time} [label={json.dumps(label, ensure_ascii=False)}]")
        lines += [f"n{-node.time} -> n{-parent.time}" for parent in node.parents]
        nodes += [parent for parent in dict.fromkeys(node.parents) if parent not in seen]
        seen.update(node.parents)
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{time.time_ns()}_backward_graph.dot").write_text("\n".join(["digraph {", *lines, "}\n"]), "utf-8")
