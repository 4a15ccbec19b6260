"""The logger that libraries share with fleet."""

import logging

__all__ = ["set_log_level", "get_log_level_code", "get_log_level_name"]

logger = logging.getLogger("paddle.distributed.fleet")


def get_log_level_code() -> int:
    """The level of fleet's logger, as a number."""
    return logger.getEffectiveLevel()


def get_log_level_name() -> str:
    """The level of fleet's logger, such as "INFO"."""
    return logging.getLevelName(get_log_level_code())


def set_log_level(level: int | str) -> None:
    """Set the level of fleet's logger, by name or by number."""
    logger.setLevel(level.upper() if isinstance(level, str) else level)
