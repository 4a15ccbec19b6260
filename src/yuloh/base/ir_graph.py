"""Editing a Graph node by node, as Paddle's own Python passes do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from yuloh.program.ir import OpDesc, Program
from yuloh.program.passes import Graph, Node, check
from yuloh.program.passes.checker import unwritten_inputs
from yuloh.program.passes.dataflow import names_in_use
from yuloh.program.passes.drawing import to_dot

__all__ = ["IrGraph", "IrNode", "IrOpNode", "IrVarNode"]


class IrNode(Node):
    """A node that also answers for its operator or its variable."""

    @property
    def node(self) -> Node:
        return Node(self.graph, self.subject, self.index)

    def _described(self) -> Any:
        return self.op() or self.var()

    def persistable(self) -> bool:
        return self._described().persistable

    def shape(self) -> list[int]:
        return list(self._described().sizes)

    def dtype(self) -> Any:
        return self._described().dtype

    def type(self) -> Any:
        return self._described().type

    def input(self, name: str) -> list[str]:
        return self._described().input(name)

    def output(self, name: str) -> list[str]:
        return self._described().output(name)

    def input_arg_names(self) -> list[str]:
        return self._described().input_arg_names

    def output_arg_names(self) -> list[str]:
        return self._described().output_arg_names

    def set_attr(self, name: str, val: Any) -> None:
        self._described()._set_attr(name, val)

    def rename_input(self, old_input_name: str, new_input_name: str) -> None:
        self._described()._rename_input(old_input_name, new_input_name)

    def rename_output(self, old_output_name: str, new_output_name: str) -> None:
        self._described()._rename_output(old_output_name, new_output_name)


IrOpNode = IrVarNode = IrNode


def _names(slots: Mapping[str, Any]) -> dict[str, list[str]]:
    return {
        slot: [node.name() for node in (item if isinstance(item, list) else [item])] for slot, item in slots.items()
    }


class IrGraph:
    """The global block of a Graph. Links follow the operators' slots, so they never need to be made or cut."""

    def __init__(self, graph: Graph, for_test: bool = False) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"IrGraph takes a core.Graph, got {type(graph).__name__}")
        self.graph, self._for_test, self._block = graph, for_test, graph.program.global_block()
        self._fed = unwritten_inputs(graph.program)

    def is_test(self) -> bool:
        return self._for_test

    def clone(self) -> IrGraph:
        return IrGraph(self.graph.clone(), self._for_test)

    def all_nodes(self) -> set[IrNode]:
        return {IrNode(self.graph, node.subject, node.index) for node in self.graph.nodes()}

    def all_op_nodes(self) -> set[IrNode]:
        return {node for node in self.all_nodes() if node.is_op()}

    def all_var_nodes(self) -> set[IrNode]:
        return {node for node in self.all_nodes() if node.is_var()}

    def all_persistable_nodes(self) -> set[IrNode]:
        return {node for node in self.all_var_nodes() if node.persistable()}

    def _find_node_by_name(self, nodes: Iterable[IrNode], node_name: str) -> IrNode:
        if (found := next((node for node in nodes if node.name() == node_name), None)) is None:
            raise ValueError(f"(NotFound) none of these nodes is named {node_name}")
        return found

    def create_var_node(self, name: str, var_type: int, shape: Sequence[int], var_dtype: Any) -> IrNode:
        return IrNode(self.graph, self._block.create_var(name, shape, var_dtype, type=var_type).name)

    def create_persistable_node(self, name: str, var_type: int, shape: Sequence[int], var_dtype: Any) -> IrNode:
        return IrNode(self.graph, self._block.create_var(name, shape, var_dtype, type=var_type, persistable=True).name)

    def create_op_node(
        self, op_type: str, attrs: Mapping[str, Any], inputs: Mapping[str, Any], outputs: Mapping[str, Any]
    ) -> IrNode:
        """A new operator. It runs last, or else just before the first that needs a result which only it gives."""
        return IrNode(self.graph, self._block.append_op(op_type, _names(inputs), _names(outputs), attrs))

    def link_to(self, node_in: IrNode, node_out: IrNode) -> None:
        op, names = (node_in, node_in.output_arg_names) if node_in.is_op() else (node_out, node_out.input_arg_names)
        if (name := (node_out if op is node_in else node_in).name()) not in names():
            raise ValueError(f"(InvalidArgument) operator {op.name()} has no slot that holds {name}")

    def update_input_link(self, old_input_node: IrNode, new_input_node: IrNode, op_node: IrNode) -> None:
        op_node.rename_input(old_input_node.name(), new_input_node.name())

    def update_output_link(self, old_output_node: IrNode, new_output_node: IrNode, op_node: IrNode) -> None:
        op_node.rename_output(old_output_node.name(), new_output_node.name())

    def safe_remove_nodes(self, remove_nodes: IrNode | Iterable[IrNode]) -> None:
        """Remove operators, and those of the variables that no remaining operator uses."""
        subjects = {node.subject for node in ([remove_nodes] if isinstance(remove_nodes, Node) else remove_nodes)}
        self._block.ops[:] = [op for op in self._block.ops if op not in subjects]
        for name in (self._block.vars.keys() & subjects) - names_in_use(self.graph.program):
            self._block._remove_var(name)
        self.graph.program.changed()

    def _ordered(self) -> list[OpDesc]:
        """The operators, with each that gives a new variable moved ahead of its first reader."""
        flow, ordered, entered = self.graph.dataflow(), dict[OpDesc, None](), set[OpDesc]()

        def visit(op: OpDesc) -> None:
            if op in entered:
                raise ValueError(f"(InvalidArgument) the graph has a cycle through operator {op.type}")
            entered.add(op)
            for name, version in flow.read[op].items():
                is_early = version.writer is None and name not in self._fed and not self._block.var(name).is_stored
                if (writer := version.overwriter if is_early else version.writer) and writer not in ordered:
                    visit(writer)
            ordered[op] = None

        for op in self._block.ops:
            if op not in ordered:
                visit(op)
        return list(ordered)

    def has_circle(self) -> bool:
        try:
            self._ordered()
        except ValueError:
            return True
        return False

    def topology_sort(self) -> list[IrNode]:
        self._block.ops[:] = self._ordered()
        self.graph.program.changed()
        return [IrNode(self.graph, op) for op in self._block.ops]

    resolve_hazard = topology_sort

    def build_adjacency_list(self) -> dict[IrNode, set[Node]]:
        """For each operator, those whose results it reads."""
        return {node: {writer for var in node.inputs for writer in var.inputs} for node in self.topology_sort()}

    def draw(
        self, save_path: str, name: str, marked_nodes: Iterable[IrNode] | None = None, remove_ctr_var: bool = True
    ) -> None:
        """Write `name`.dot in a directory."""
        Path(save_path).mkdir(parents=True, exist_ok=True)
        text = to_dot(self.graph.program, {node.subject for node in marked_nodes or ()})
        Path(save_path, f"{name}.dot").write_text(text, encoding="utf-8")

    def to_program(self) -> Program:
        self.topology_sort()
        check(self.graph.program, self.graph.fetched, self._fed)
        return self.graph.to_program()
