"""Exchanging tensors with other libraries, without copying."""

from yuloh.core.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
