"""Calls for the public operators that have no record under their own name, by their paths below `paddle`.

Paddle is their reference here, so they need no other.
"""

import numpy as np

from records import Call, Fixed, booleans, distinct, integers, normal, seed, uniform

seed(__name__)

# These take the samples of the record with another name.
BORROWED = {
    "amax": "max",
    "amin": "min",
    "broadcast_to": "expand",
    "softmax": "log_softmax",
    "Tensor.__setitem__": "setitem",
    "nn.functional.rms_norm": "rms_norm",
    "nn.functional.flash_attn_qkvpacked": "flash_attn_qkvpacked",
    "nn.functional.flash_attention.flash_attention": "flash_attention",
    "vision.ops.distribute_fpn_proposals": "distribute_fpn_proposals",
}

x, cube, images = distinct(3, 4), distinct(2, 3, 4), normal(2, 3, 4, 4)
definite = np.eye(3) * 4 + np.array([[0, 1, 0.5], [1, 1, -1], [0.5, -1, 3]])
sources, targets = np.array([0, 1, 2, 0]), np.array([1, 2, 1, 0])
graph = np.array([3, 1, 0, 2, 3, 1]), np.array([0, 2, 3, 5, 6]), np.array([0, 2])  # rows, columns' starts, nodes
neighbors = np.array([0, 1, 2]), np.array([8, 9, 0, 4, 7, 6, 7]), np.array([2, 3, 2], "int32")
spectrum = (normal(2, 3, 4) + 1j * normal(2, 3, 4)).astype("complex64")
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]

DIFFERENTIABLE = {
    **{name: [Call(x), Call(normal())] for name in ("clone", "positive", "ravel", "atleast_1d", "atleast_2d")},
    **{f"Tensor.{name}": [Call(x)] for name in ["__neg__", "__abs__", "contiguous", "double", "float", "zero_"]},
    **{f"Tensor.__{name}__": [Call(x, distinct(4)), Call(x, 2), Call(x, 1.5)] for name in ARITHMETIC},
    **{f"Tensor.__r{name}__": [Call(x, 2), Call(x, 1.5)] for name in ARITHMETIC},
    "Tensor.__matmul__": [Call(x, normal(4, 2)), Call(cube, normal(4))],
    "Tensor.fill_": [Call(x, 2.5)],
    "Tensor.fill_diagonal_": [Call(x, 7.0), Call(normal(5, 2), 7.0, wrap=True), Call(normal(2, 2, 2), 7.0)],
    "Tensor.fill_diagonal_tensor": [Call(x, Fixed(normal(3))), Call(cube, Fixed(normal(2, 3)), 0, 1, 2)],
    "Tensor.split_with_sizes": [Call(x, [1, 3], 1)],
    "Tensor.type_as": [Call(x, np.ones(2, "float32"))],
    "view": [Call(x, [2, -1])],
    "view_as": [Call(x, Fixed(normal(6, 2)))],
    "scatter_reduce": [Call(x, 0, integers(0, 3, 2, 4), distinct(2, 4) + 0.01, how) for how in ("sum", "prod")],
    "linalg.cholesky": [Call(definite), Call(np.stack([definite, 2 * definite]))],
    "linalg.eigvalsh": [Call(definite)],
    "linalg.lu_unpack": [Call(normal(3, 3), np.array([2, 3, 3], "int32"))],
    "nn.functional.dropout": [Call(x, 0.25, training=False), Call(cube, 0.5, axis=[0, 2])],
    "nn.functional.dropout1d": [Call(cube, 0.25, training=False)],
    "nn.functional.dropout2d": [Call(images, 0.25, training=False), Call(images)],
    "nn.functional.dropout3d": [Call(images[None], 0.25, training=False), Call(images[None])],
    "nn.functional.alpha_dropout": [Call(x, 0.25, training=False), Call(x)],
    "nn.functional.feature_alpha_dropout": [Call(cube, 0.25, training=False), Call(cube)],
    "nn.functional.rrelu": [Call(x, training=False), Call(x)],
    "nn.functional.gumbel_softmax": [Call(x)],
    "incubate.graph_send_recv": [Call(x, sources, targets, how) for how in ("sum", "mean", "max")],
    "incubate.identity_loss": [Call(x)],
    "incubate.softmax_mask_fuse_upper_triangle": [Call(images)],
    "compat.max": [Call(x), Call(x, dim=1), Call(x, distinct(4) * 1.3)],
    "compat.min": [Call(x), Call(x, dim=0, keepdim=True)],
    "compat.median": [Call(x), Call(x, 1)],
    "compat.nanmedian": [Call(x), Call(x, 1)],
    "compat.sort": [Call(x)],
    "compat.split": [Call(x, 3, 1), Call(x, [1, 2])],
    "compat.slogdet": [Call(definite)],
    "compat.nn.functional.pad": [Call(images, [1, 2, 0, 1])],
    "compat.nn.functional.linear": [Call(x, normal(2, 4), normal(2))],
    "compat.nn.functional.softmax": [Call(x, 0)],
    "compat.nn.functional.unfold": [Call(images, 2)],
}

WITHOUT_GRADIENTS = {
    **{
        f"Tensor.__{name}__": [Call(x, x[::-1].copy()), Call(x, 0), Call(x, 0.5)]
        for name in ["eq", "ne", "lt", "le", "gt", "ge"]
    },
    **{
        f"Tensor.__{name}__": [Call(integers(0, 9, 3), integers(0, 4, 3)), Call(integers(0, 9, 3), 2)]
        for name in ["and", "or", "xor", "lshift", "rshift"]
    },
    "Tensor.__invert__": [Call(booleans(3)), Call(integers(-4, 4, 3))],
    **{
        f"Tensor.{name}": [Call(x + 1)]
        for name in ["bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "cfloat", "cdouble"]
    },
    **{f"Tensor.new_{name}": [Call(x, [2, 1])] for name in ("zeros", "ones")},
    **{name: [Call(x)] for name in ("is_complex", "is_floating_point", "is_integer", "argwhere", "increment")},
    **{name: [Call(uniform(0.1, 0.9, 2, 3))] for name in ["bernoulli", "poisson", "standard_gamma", "multinomial"]},
    **{
        f"Tensor.{name}_": [Call(x)]
        for name in ["bernoulli", "cauchy", "exponential", "log_normal", "normal", "uniform"]
    },
    **{name: [Call([2, 3])] for name in ("rand", "randn", "standard_normal", "uniform")},
    **{name: [Call(x)] for name in ("rand_like", "randn_like")},
    "Tensor.new_full": [Call(x, [2], 3)],
    "Tensor.resize_": [Call(x, [2, 2]), Call(x, [4, 4], True)],
    "signal.istft": [Call(spectrum, 4, 2), Call(spectrum, 4, 1, 4, uniform(0.5, 1, 4).astype("float32"), length=3)],
    "range": [Call(1, 7, 2), Call(0.5, 2.0, 0.5)],
    "broadcast_shape": [Call([2, 1, 3], [4, 1])],
    "binomial": [Call(integers(1, 9, 3), uniform(0.1, 0.9, 3))],
    "normal": [Call(x, uniform(1, 2, 3, 4)), Call(0.0, 1.0, [2])],
    "log_normal": [Call(1.0, 2.0, [2])],
    "randint": [Call(1, 5, [3])],
    "randint_like": [Call(x, 1, 5)],
    "randperm": [Call(5)],
    "linalg.eig": [Call(definite)],
    "linalg.eigh": [Call(definite)],
    "linalg.svd": [Call(x), Call(cube)],
    "linalg.svd_lowrank": [Call(x, 3)],
    "linalg.pca_lowrank": [Call(x.T.copy(), 3)],
    "compat.equal": [Call(x, x), Call(x, -x)],
    "compat.unique": [Call(integers(0, 3, 3, 2))],
    "geometric.reindex_graph": [Call(*neighbors)],
    "geometric.reindex_heter_graph": [Call(neighbors[0], [neighbors[1]] * 2, [neighbors[2]] * 2)],
    "geometric.sample_neighbors": [Call(*graph), Call(*graph, eids=np.arange(6), return_eids=True)],
    "incubate.graph_reindex": [Call(*neighbors)],
    "incubate.graph_sample_neighbors": [Call(*graph)],
}
