"""Fourier transforms."""

import numpy as np
import scipy.fft

from paddle import fft
from records import Call, Record, normal


def transform(name):
    from_real, to_real = name.startswith(("rfft", "ihfft")), name.startswith(("irfft", "hfft"))
    if name.endswith("fft"):
        samples = [Call(normal(2, 4)), Call(normal(4, 2), 5, 0, "ortho"), Call(normal(5), 2, norm="forward")]
        bad = Call(normal(3), 0), ValueError, "positive"
    else:
        samples = [Call(normal(2, 2, 3)), Call(normal(3, 2, 3), (2, 5), (2, 0), "ortho")]
        bad = Call(normal(3, 3), axes=(1, -1)), ValueError, "distinct"

    def result_dtypes(dtype):
        return {"float32": ("complex64", "float32")}.get(dtype, ("complex128", "float64"))[to_real]

    dtypes = ("float64", "float32") if from_real else ("float64", "float32", "complex128")
    return Record(getattr(fft, name), getattr(scipy.fft, name), samples, [bad], dtypes, result_dtypes)


def frequencies(name):
    def reference(n, d=1.0):
        return getattr(np.fft, name)(n, d).astype("float32")

    errors = [(Call(0), ValueError, "got 0")]
    return Record(getattr(fft, name), reference, [Call(4), Call(5, 0.5)], errors, derivatives=0)


KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
RECORDS = [
    *(transform(kind + suffix) for kind in KINDS for suffix in ("", "2", "n")),
    *map(frequencies, ("fftfreq", "rfftfreq")),
    Record(fft.fftshift, np.fft.fftshift, [Call(normal(3, 4)), Call(normal(2, 5), [-1])]),
    Record(fft.ifftshift, np.fft.ifftshift, [Call(normal(3, 4)), Call(normal(2, 5), 1)]),
]
