"""The settings that say how training is spread over ranks."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

__all__ = ["DistributedStrategy"]

# These would change what is computed, so fleet refuses a strategy that turns one on.
UNSUPPORTED = (
    "amp", "asp", "qat", "lamb", "lars", "localsgd", "adaptive_localsgd", "fp16_allreduce", "auto", "semi_auto",
    "sparse_table_configs",
)  # fmt: skip

_SWITCHES = "recompute", "sharding", "pipeline", "tensor_parallel", "gradient_merge", "sync_batch_norm", "dgc"


class Settings(dict[str, Any]):
    """A dict whose items are also attributes, as those of Paddle's protobuf messages are. Unknown switches are off."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(name, False)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


_CONFIGS: dict[str, dict[str, Any]] = {
    "hybrid_configs": {
        "dp_degree": -1, "mp_degree": 1, "pp_degree": 1, "sharding_degree": 1, "sep_degree": 1,
        "order": ["dp", "pp", "sharding", "sep", "mp"],
        "mp_configs": Settings(need_broadcast_data=True), "pp_configs": Settings(), "sharding_configs": Settings(),
    },
    "gradient_merge_configs": {"k_steps": 1, "avg": True},
    "gradient_scale_configs": {"scale_strategy": "avg"},
    "pipeline_configs": {"micro_batch_size": 1, "accumulate_steps": 1, "schedule_mode": "1F1B"},
    "tensor_parallel_configs": {"tensor_parallel_degree": 1, "tensor_init_seed": -1},
    "recompute_configs": {"checkpoints": []},
    "sharding_configs": {},
    "amp_configs": {},
    "dgc_configs": {"rampup_begin_step": 0, "rampup_step": 1, "sparsity": []},
    "a_sync_configs": {"k_steps": -1},
}  # fmt: skip


def _merge(into: dict[str, Any], given: dict[str, Any]) -> None:
    for key, value in given.items():
        if isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = value


class DistributedStrategy:
    """Assigning to one of the `*_configs` changes only the keys that are given.

    Settings that only tune communication may be added freely.
    """

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys((*UNSUPPORTED, *_SWITCHES), False), **copy.deepcopy(_CONFIGS))
        self.find_unused_parameters, self.a_sync, self.fuse_all_reduce_ops = False, True, True
        self.fuse_grad_size_in_MB, self.last_comm_group_size_MB = 32, 1.0

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _CONFIGS:
            _merge(getattr(self, name), value)
        else:
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"DistributedStrategy({', '.join(f'{name}={value}' for name, value in vars(self).items() if value)})"
