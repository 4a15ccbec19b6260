"""Comparing two observations. Each maps an aspect to a list of arrays, or to the text of what went wrong."""

import numpy as np

# Of the largest magnitude in an array. Deep networks with random weights amplify float32's rounding in the gradients.
TOLERANCES = {"loss": 2e-4, "gradients": 1e-2, "their directions": 5e-2}
USUAL_TOLERANCE = 2e-3
# Where Paddle fails at an aspect or contradicts itself, the one that it should have equalled is the reference.
SHOULD_EQUAL = dict.fromkeys(("jit.load", "Predictor", "Paddle's file", "our file on Paddle"), "evaluation")
SHOULD_EQUAL["to_static"] = "loss"


def difference(ours, theirs, tolerance):
    if len(ours) != len(theirs):
        return f"{len(ours)} results, not {len(theirs)}"
    for index, (a, b) in enumerate(zip(ours, theirs)):
        if (a.shape, a.dtype.kind) != (b.shape, b.dtype.kind):  # sizes are int32 in Paddle 2, and int64 in Paddle 3
            return f"result {index} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        bound = tolerance * np.abs(b[np.isfinite(b)]).max(initial=0) if b.dtype.kind in "fc" else 0
        wrong = ~np.isclose(a, b, rtol=0, atol=bound)
        if wrong.sum() > (0 if bound else wrong.size // 10_000):  # a few pixels of a mask lie on its threshold
            return f"result {index} has {a[wrong][:3]} for {b[wrong][:3]}, in {wrong.sum()} of {wrong.size} places"
    return None


def verdicts(ours, theirs):
    """Our faults, and remarks on where Paddle gave nothing to compare with."""
    faults, remarks = [], []
    for aspect in theirs | ours:
        mine, other = ours.get(aspect), theirs.get(aspect)
        if isinstance(other, str):
            remarks.append(f"({aspect} fails on Paddle: {other[-150:]})")
            remarks += [f"(and here: {mine})"] * isinstance(mine, str)
            if not isinstance(mine, list):
                continue
        if isinstance(mine, str):
            faults.append(f"{aspect}: {mine}")
        elif mine is not None:
            plain = SHOULD_EQUAL.get(aspect)
            files = theirs.get("Predictor") if plain == "evaluation" else other
            references = [arrays for arrays in (files, theirs.get(plain)) if isinstance(arrays, list)]
            if not references and isinstance(ours.get(plain), list):
                references = [ours[plain]]
            found = [difference(mine, arrays, TOLERANCES.get(aspect, USUAL_TOLERANCE)) for arrays in references]
            if found and all(found):
                faults.append(f"{aspect}: {found[0]}")
    return faults, remarks
