"""Special functions, under the second names that Paddle gives them."""

from yuloh import expm1, logsumexp, softmax

__all__ = ["expm1", "logsumexp", "softmax"]
