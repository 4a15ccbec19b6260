"""The logger that libraries share with fleet."""

import logging

logger = logging.getLogger("paddle.distributed.fleet")


def set_log_level(level: int | str) -> None:
    logger.setLevel(level.upper() if isinstance(level, str) else level)
