"""Models to export, each with its input specs and several sets of input shapes."""

import numpy as np

import paddle
from paddle import nn
from paddle.nn import functional as F
from paddle.static import InputSpec


class Segmenter(nn.Layer):
    """Its skip connection needs even sizes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 4, 3, padding=1), nn.BatchNorm2D(4), nn.Hardswish())
        self.down = nn.Sequential(nn.Conv2D(4, 4, 3, 2, "SAME", groups=4), nn.ReLU6(), nn.Dropout(0.5))
        self.up, self.head = nn.Conv2DTranspose(4, 4, 3, 2, 1, output_padding=1), nn.Linear(24, 5)
        self.stem[1]._mean.set_value(np.arange(4, dtype="float32") / 4)

    def forward(self, x):
        near = self.stem(x)
        far = self.down(near)
        merged = near + self.up(far) + F.interpolate(far, paddle.shape(near)[2:], mode="bilinear")
        pooled = F.max_pool2d(merged, 3, 2, 1, ceil_mode=True) + F.avg_pool2d(merged, 3, 2, 1, ceil_mode=True)
        scores = self.head(F.adaptive_avg_pool2d(merged, (2, 3)).flatten(1))
        return F.interpolate(pooled, scale_factor=1.5), F.softmax(scores)


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 8, padding_idx=0), self.create_parameter([32, 8])
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu")

    def forward(self, ids, mask):
        batch, length = ids.shape
        x = self.words(ids) + self.places[:length] * paddle.arange(length).astype("float32")[:, None]
        y = self.layer(x, mask.reshape([batch, 1, 1, length]))
        return y[:, -1], y[:, 1::2].flip(1), paddle.einsum("bld,bmd->blm", y, x).topk(2)[0]


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(3, 4, direction="bidirect"), nn.GRU(8, 4)
        self.projected = nn.LSTM(4, 5, proj_size=2)  # no file has an operator for it

    def forward(self, x):
        y, (h, c) = self.lstm(x)
        return h, c, self.projected(self.gru(y)[0])[0]


class Cached(nn.Layer):
    """It renews a table when the input outgrows it."""

    def __init__(self):
        super().__init__()
        self.table = paddle.arange(4.0)

    def forward(self, x):
        if x.shape[0] > self.table.shape[0]:
            self.table = paddle.arange(x.shape[0], dtype="float32")
        return [x + self.table[: x.shape[0], None]]


def branches(x):
    if x.sum() > 0:
        y, z = x * 2, x[:1]
        if x.shape[0] > 3:
            y = y + 1
    else:
        y, z = x - 1, x
    return y, z


def loops(x):
    total, grown, rows = paddle.zeros([3]), x[:1], []
    for i in range(x.shape[0]):
        total = total * 0.5 + x[i]
        grown = paddle.concat([grown, total[None]])
        rows.append(total * 2)
    while total.abs().sum() < 100:
        total = total * 2
    collected = rows  # a second name is no obstacle once the loops are over
    return total, grown, paddle.stack(collected)


def anchors(x):
    rows = paddle.shape(x)[0]
    centres = paddle.arange(2.5, rows * 4.0, 4.0), paddle.arange(rows * 2.0 - 2.0, -1.0, -2.0)
    return [x + centre[:, None] for centre in centres]


def clamped(x):
    return x[: min(max(x.shape[0] - 2, 1), 4)], x * max(x.sum(), 0.5)


def validated(x):
    if x.shape[0] > 500:
        raise ValueError("too many rows")
    if x.shape[0] < 100:
        x = x * paddle.linspace(0, 1, x.shape[0])[:, None]
    else:
        raise ValueError("still too many")
    positives = []
    for _ in range(x.shape[0]):
        positives.append(x[x > 0])
    return paddle.stack(positives), x.reshape([-1, 1, 1, 1, 3, 1, 1]).expand([-1, 2, 1, 2, 3, 1, 2])


def filtered_by_itself(x):
    """Each row is an image with two filters of its own."""
    images, filters = (x[:, :, None] * x[:, None]).unsqueeze(0), x.tile([1, 4])[:, :8].reshape([-1, 1, 2, 2])
    return [F.conv2d(images, filters, stride=[1, 2], padding=1, dilation=[2, 1], groups=x.shape[0])]


def _mask(rows):
    mask = None
    if rows > 2:
        mask = paddle.tril(paddle.ones([rows, rows]))
    return mask


def optional_masks(x):
    """What follows each branch is other Python code for each outcome."""
    scores, mask = x @ x.T, _mask(x.shape[0])
    parts = [scores if mask is None else scores * mask]
    if x.shape[0] > 5:
        parts = [*parts, -scores]
    return sum(parts) + len(parts), x[:, :, None, None, None].tile([1, 1, 2, 1, 1])


def selections(x):
    chosen = x[x[:, 0] > -0.2]
    y = x.clone()
    y[1:, ::2] = 7.0
    return chosen * 2, paddle.nonzero(x > 0), y, F.pad(x, [1, 2, 0, 1]), x.cumsum(0).argmax(1)


def _text(rng, batch, length):
    return [rng.integers(0, 9, (batch, length)), rng.standard_normal((batch, length), "float32")]


def _floats(rng, *shape):
    return [rng.standard_normal(shape, "float32")]


_ROWS = [InputSpec([None, 3], name="x")], _floats, [(2, 3), (3, 3), (5, 3), (6, 3), (8, 3)]
_TEXT = [InputSpec([None, None], "int64", "ids"), InputSpec([None, None], "float32", "mask")]
CASES = {
    "segmenter": (Segmenter, [InputSpec([None, 3, None, None], name="x")], _floats, [(1, 3, 6, 10), (2, 3, 8, 4)]),
    "encoder": (Encoder, _TEXT, _text, [(1, 2), (3, 7)]),
    "recurrent": (Recurrent, [InputSpec([None, None, 3], name="x")], _floats, [(1, 1, 3), (2, 5, 3)]),
    "cached": (Cached, *_ROWS),
    **{
        f.__name__: (lambda f=f: f, *_ROWS)
        for f in (anchors, branches, clamped, filtered_by_itself, loops, optional_masks, selections, validated)
    },
}


def case(name):
    """The model, its specs, and pairs of inputs and of the outputs that eager mode gives for them."""
    make, specs, draw, shapes = CASES[name]
    paddle.seed(0)
    model, rng = make(), np.random.default_rng(0)
    if isinstance(model, nn.Layer):
        model.eval()
    samples = [draw(rng, *shape) for shape in shapes]
    return model, specs, [(xs, [y.numpy() for y in model(*map(paddle.to_tensor, xs))]) for xs in samples]
