"""Control flow, under the path that Paddle gives it."""

from yuloh.static.control_flow import *  # noqa: F403
