"""Small jobs that are more than one operator. Each takes the framework and gives the function to time."""

import functools
import io
import itertools

import numpy as np

JOBS = {}
rng = np.random.default_rng(0)


def job(*variants):
    def register(function):
        name = function.__name__.replace("_", " ")
        JOBS.update({f"{name}, {v}": functools.partial(function, variant=v) for v in variants} or {name: function})

    return register


def is_torch(P):
    return P.__name__ == "torch"


def tensor(P, array):
    array = array.astype("float32") if array.dtype == "float64" else array
    return P.tensor(array) if is_torch(P) else P.to_tensor(array)


def normal(P, *shape):
    return tensor(P, rng.standard_normal(shape))


def leaf(P, *shape):
    x = normal(P, *shape)
    setattr(x, *(("requires_grad", True) if is_torch(P) else ("stop_gradient", False)))
    return x


def perceptron(P, width, depth):
    return P.nn.Sequential(*(layer for _ in range(depth) for layer in (P.nn.Linear(width, width), P.nn.ReLU())))


@job()
def backward_of_a_tiny_loss(P):
    x = leaf(P, 4, 8)
    return lambda: (x * x).sum().backward()


@job("SGD", "Adam", "AdamW", "RMSProp")
def step_of_a_tiny_model(P, variant):
    model, x = perceptron(P, 16, 3), normal(P, 8, 16)
    if is_torch(P):
        optimizer = getattr(P.optim, variant.replace("Prop", "prop"))(model.parameters(), 1e-3)
    else:
        optimizer = getattr(P.optimizer, variant)(1e-3, parameters=model.parameters())

    def step():
        model(x).mean().backward()
        optimizer.step()
        optimizer.zero_grad() if is_torch(P) else optimizer.clear_grad()

    return step


@job()
def reading_elements(P):
    x = normal(P, 100, 8)
    return lambda: [float(row[3]) for row in x]


@job()
def writing_elements(P):
    x = normal(P, 100, 8)

    def write():
        for index in range(100):
            x[index, 3] = 0.5

    return write


@job()
def tensor_from_lists(P):
    rows = rng.integers(1000, size=(32, 128)).tolist()
    return lambda: (P.tensor if is_torch(P) else P.to_tensor)(rows)


@job("LSTM", "GRU")
def recurrent_layer(P, variant):
    layer, x = getattr(P.nn, variant)(64, 64, **{"batch_first": True} if is_torch(P) else {}), leaf(P, 8, 30, 64)
    return lambda: layer(x)[0].sum().backward()


@job("reading", "writing")
def loop_over_time_steps(P, variant):
    x, weight = leaf(P, 32, 100, 128), leaf(P, 128, 128)

    def run():
        state, states = x[:, 0], P.zeros(x.shape) if variant == "writing" else None
        for step in range(1, 100):
            state = P.tanh(state @ weight + (x[:, step] if states is None else 1))
            if states is not None:
                states[:, step] = state
        (state if states is None else states).sum().backward()

    return run


_GEOMETRIES = {
    "as wide as the image": ("conv2d", (16, 1, 60, 128), (100, 1, 4, 128), {}),
    "three outputs": ("conv2d", (2, 32, 96, 96), (3, 32, 7, 7), {"padding": 3}),
    "small groups": ("conv2d", (2, 128, 28, 28), (128, 4, 3, 3), {"padding": 1, "groups": 32}),
    "long filter": ("conv1d", (4, 1, 8000), (64, 1, 400), {"stride": 160}),
}


@job(*_GEOMETRIES)
def convolution(P, variant):
    name, image, filter, options = _GEOMETRIES[variant]
    x, w = leaf(P, *image), leaf(P, *filter)
    return lambda: getattr(P.nn.functional, name)(x, w, **options).square().sum().backward()


@job("4x4x4", "2x64x50", "100x3x3")
def many_small_products(P, variant):
    rows, depth, columns = map(int, variant.split("x"))
    a, b = leaf(P, 1000, rows, depth), leaf(P, 1000, depth, columns)
    return lambda: (a @ b).square().sum().backward()


@job()
def pooling_one_channel(P):
    x = leaf(P, 8, 1, 128, 128)
    return lambda: P.nn.functional.max_pool2d(x, 2).sum().backward()


@job()
def ctc_loss(P):
    scores, labels = leaf(P, 40, 16, 50), tensor(P, rng.integers(1, 50, (16, 10), "int32"))
    lengths = tensor(P, np.full(16, 40)), tensor(P, np.full(16, 10))
    F = P.nn.functional
    return lambda: F.ctc_loss(F.log_softmax(scores, -1) if is_torch(P) else scores, labels, *lengths).backward()


@job()
def viterbi_decoding(P):
    scores, transitions, lengths = normal(P, 16, 50, 20), normal(P, 20, 20), tensor(P, rng.integers(30, 51, 16))
    return lambda: P.text.viterbi_decode(scores, transitions, lengths)


@job()
def sequence_mask(P):
    lengths = tensor(P, rng.integers(1, 128, 64))
    return lambda: P.nn.functional.sequence_mask(lengths, 128)


@job("sum", "mean", "max")
def segments(P, variant):
    rows, ids = leaf(P, 5000, 32), tensor(P, np.sort(rng.integers(500, size=5000)))
    return lambda: getattr(P.geometric, f"segment_{variant}")(rows, ids).sum().backward()


@job("sum", "max")
def message_passing(P, variant):
    nodes, edges = leaf(P, 2000, 32), [tensor(P, rng.integers(2000, size=10000)) for _ in range(2)]
    return lambda: P.geometric.send_u_recv(nodes, *edges, variant).sum().backward()


@job("from dense", "to dense", "to csr", "add", "product", "softmax")
def sparse(P, variant):
    matrices = (tensor(P, rng.standard_normal((500, 500)) * (rng.random((500, 500)) < 0.02)) for _ in range(2))
    from_dense, second = (functools.partial(x.to_sparse if is_torch(P) else x.to_sparse_coo, 2) for x in matrices)
    coo, term, other = from_dense(), second(), normal(P, 500, 32)
    csr = coo.to_sparse_csr()
    return {
        "from dense": from_dense,
        "to dense": coo.to_dense,
        "to csr": coo.to_sparse_csr,
        "add": lambda: coo + term if is_torch(P) else P.sparse.add(coo, term),
        "product": lambda: csr @ other if is_torch(P) else P.sparse.matmul(csr, other),
        "softmax": lambda: P.sparse.softmax(coo, 1) if is_torch(P) else P.sparse.nn.functional.softmax(csr),
    }[variant]


@job("nms", "roi_align")
def detection(P, variant):
    corners = rng.uniform(0, 40, (300, 2))
    boxes = tensor(P, np.hstack([corners, corners + rng.uniform(4, 20, (300, 2))]))
    if variant == "nms":
        return functools.partial(P.vision.ops.nms, boxes, 0.5)
    return functools.partial(P.vision.ops.roi_align, normal(P, 1, 32, 64, 64), boxes, tensor(P, np.int32([300])), 7)


def _loader(P, sample, count, batch_size):
    data = P.utils.data if is_torch(P) else P.io

    class Samples(data.Dataset):
        def __len__(self):
            return count

        def __getitem__(self, index):
            return sample(index), index

    loader = data.DataLoader(Samples(), batch_size=batch_size, shuffle=True)
    return lambda: list(loader)


@job()
def loading_vectors(P):
    return _loader(P, rng.standard_normal((1024, 64), "float32").__getitem__, 1024, 32)


@job("PIL", "tensors")
def loading_images(P, variant):
    from PIL import Image

    T, images = P.vision.transforms, list(rng.integers(256, size=(16, 120, 160, 3), dtype="uint8"))
    steps = [T.RandomResizedCrop(96), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5] * 3, [0.2] * 3)]
    if variant == "PIL":
        images, steps = list(map(Image.fromarray, images)), [T.ColorJitter(0.4, 0.4, 0.4, 0.1), *steps]
    else:
        steps.insert(0, steps.pop(2))
    transform = T.Compose(steps)
    return _loader(P, lambda index: transform(images[index]), 16, 8)


@job("few large", "many small")
def saving_and_loading(P, variant):
    state = perceptron(P, *{"few large": (1024, 2), "many small": (32, 100)}[variant]).state_dict()

    def round_trip():
        P.save(state, file := io.BytesIO())
        file.seek(0)
        return P.load(file)

    return round_trip


@job()
def building_a_model(P):
    return lambda: perceptron(P, 256, 20)


def _encoder(P):
    layer = P.nn.TransformerEncoderLayer(64, 4, 128, 0.0, **{"batch_first": True} if is_torch(P) else {})
    return P.nn.TransformerEncoder(layer, 2)


@job()
def capturing_and_compiling_an_encoder(P):
    x = normal(P, 4, 20, 64)
    return lambda: P.jit.to_static(_encoder(P), full_graph=True)(x).sum().backward()


_fresh_lengths, _fresh_starts = itertools.count(40), itertools.count(100, 16)  # they go on from turn to turn


@job("eager", "to_static")
def training_on_a_new_length(P, variant):
    """After eight others. Yuloh takes longer over the first few, as it learns which sizes change."""
    model = _encoder(P)
    if variant == "to_static":
        model = P.jit.to_static(model, input_spec=[P.static.InputSpec([4, None, 64])], full_graph=True)

    def step():
        model(normal(P, 4, next(_fresh_lengths), 64)).sum().backward()

    for _ in range(8):
        step()
    return step


@job("new lengths", "known lengths")
def decoding_with_a_growing_cache(P, variant):
    """Sixteen tokens through four layers of attention."""
    F, width, heads = P.nn.functional, 256, 4
    layers = [[P.nn.LayerNorm(width), *(P.nn.Linear(width, width) for _ in range(4))] for _ in range(4)]
    starts, token = _fresh_starts if variant == "new lengths" else itertools.repeat(100), normal(P, 1, 1, width)
    permute, memory = P.permute if is_torch(P) else P.transpose, normal(P, 1, heads, 1000, width // heads)

    @P.no_grad()
    def decode():
        caches = [[memory[:, :, : (start := next(starts))], memory[:, :, :start]]] * len(layers)
        for _ in range(16):
            x = token
            for index, (norm, *projections, out) in enumerate(layers):
                q, *new = (permute(f(norm(x)).reshape([1, 1, heads, -1]), [0, 2, 1, 3]) for f in projections)
                keys, values = caches[index] = [P.concat(pair, 2) for pair in zip(caches[index], new)]
                mixed = F.softmax(q @ permute(keys, [0, 1, 3, 2]) * 0.125, -1) @ values
                x = x + out(permute(mixed, [0, 2, 1, 3]).reshape([1, 1, width]))
            int(x.argmax())

    return decode
