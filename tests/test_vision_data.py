"""Image datasets and transforms."""

import colorsys
import gzip
import io
import os
import pickle
import random
import struct
import tarfile

import numpy as np
import pytest
from PIL import Image

import paddle
from paddle.vision import datasets
from paddle.vision import transforms as T
from yuloh.ops.spatial.resizing import resize_corner

rng = np.random.default_rng(0)
DIGITS, LABELS = rng.integers(0, 256, (3, 4, 5), "uint8"), np.array([7, 0, 9], "uint8")
PIXELS = rng.integers(0, 256, (6, 8, 3), "uint8")


def idx(array, shape=None):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *(shape or array.shape)) + array.tobytes()


def mnist(folder, images, labels, **options):
    (folder / "images").write_bytes(images)
    (folder / "labels").write_bytes(labels)
    return datasets.MNIST(folder / "images", folder / "labels", **options)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("backend", "dtype"), [("pil", "uint8"), ("cv2", "float32")])
def test_idx_files(tmp_path, pack, backend, dtype):
    dataset = mnist(tmp_path, pack(idx(DIGITS)), pack(idx(LABELS)), backend=backend, transform=np.asarray)
    images, labels = map(np.array, zip(*dataset))
    np.testing.assert_array_equal(images, DIGITS.astype(dtype), strict=True)
    np.testing.assert_array_equal(labels, np.array([[7], [0], [9]]), strict=True)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (b"", LABELS, "images: it is truncated: the header"),
        (idx(DIGITS)[:-1], LABELS, "images: it is truncated: .* 60 bytes, and only 59"),
        (idx(DIGITS, [2**32 - 1] * 3), LABELS, "images: it is truncated: .* only 60"),
        (idx(DIGITS) + b"\0", LABELS, "images: it holds more data"),
        (idx(LABELS), LABELS, "images: it starts with 00000801"),
        (gzip.compress(idx(DIGITS))[:-20], LABELS, "images: its gzip data is truncated or corrupt"),
        (gzip.compress(idx(DIGITS))[:-8] + bytes(8), LABELS, "images: its gzip data .*CRC"),
        (idx(DIGITS), LABELS[:2], "images has 3 images, but .*labels has 2"),
        (idx(DIGITS), LABELS + 1, "labels has the label 10"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, images, labels, message):
    with pytest.raises(ValueError, match=message):
        mnist(tmp_path, images, idx(labels))


def test_files_are_looked_for_in_paddles_cache(data_home):
    with pytest.raises(FileNotFoundError, match=r"fashion-mnist/t10k-images-idx3-ubyte\.gz"):
        datasets.FashionMNIST(mode="test", download=False)
    (cache := data_home / "fashion-mnist").mkdir(parents=True)
    (cache / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(DIGITS)))
    (cache / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS))
    assert len(datasets.FashionMNIST(mode="test", download=False)) == 3


def test_mnist_is_downloaded_once(data_home, served, monkeypatch):
    folder, url = served
    files = {"train-images-idx3-ubyte.gz": idx(DIGITS), "train-labels-idx1-ubyte.gz": idx(LABELS)}
    for name, content in files.items():
        (folder / name).write_bytes(gzip.compress(content))
    monkeypatch.setattr(datasets.MNIST, "URL_PREFIX", f"{url}/")
    with pytest.raises(OSError, match="MD5 sum"):
        datasets.MNIST()
    assert not list(data_home.glob("mnist/*"))
    monkeypatch.setattr(
        datasets.MNIST, "DIGESTS", {name: paddle.dataset.common.md5file(folder / name) for name in files}
    )
    assert datasets.MNIST().labels.ravel().tolist() == [7, 0, 9]
    for name in files:
        (folder / name).unlink()
    pixels, label = next(iter(paddle.dataset.mnist.train()()))
    assert (label, pixels.dtype) == (7, "float32")
    np.testing.assert_allclose(pixels, DIGITS[0].ravel() / 127.5 - 1, atol=1e-6)


def test_folders(tmp_path):
    for name in ("dog/1.png", "cat/young/2.png", "cat/3.PNG"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / name)
    (tmp_path / "cat" / "notes.txt").touch()
    labelled = datasets.DatasetFolder(tmp_path, transform=np.asarray)
    assert (labelled.classes, labelled.targets, labelled[2][1]) == (["cat", "dog"], [0, 0, 1], 1)
    np.testing.assert_array_equal(labelled[0][0], PIXELS)
    np.testing.assert_array_equal(paddle.vision.image_load(tmp_path / "dog/1.png", "cv2"), PIXELS[..., ::-1])
    texts = datasets.ImageFolder(tmp_path, loader=str, is_valid_file=lambda path: path.endswith(".txt"))
    assert list(texts) == [[str(tmp_path / "cat" / "notes.txt")]]
    with pytest.raises(RuntimeError, match="no samples"):
        datasets.DatasetFolder(tmp_path / "dog")


def through(transform, kind):
    """The pixels after a transform, which must keep the image's kind."""
    image = {"pillow": Image.fromarray, "array": np.array, "tensor": T.to_tensor}[kind](PIXELS)
    result = transform(image)
    assert type(result) is type(image)
    return result.numpy().transpose(1, 2, 0) * 255 if kind == "tensor" else np.atleast_3d(np.asarray(result))


GREY = (PIXELS @ [0.299, 0.587, 0.114])[..., None]


def hue_turned(pixel):
    hue, saturation, value = colorsys.rgb_to_hsv(*pixel.astype(float))
    return colorsys.hsv_to_rgb((hue - 0.2) % 1, saturation, value)


@pytest.mark.parametrize("kind", ["pillow", "array", "tensor"])
@pytest.mark.parametrize(
    ("transform", "expected", "tolerance"),
    [
        (T.CenterCrop((2, 4)), PIXELS[2:4, 2:6], 0),
        (T.RandomHorizontalFlip(1), PIXELS[:, ::-1], 0),
        (T.RandomVerticalFlip(1), PIXELS[::-1], 0),
        (T.RandomVerticalFlip(0), PIXELS, 0),
        (T.Pad((1, 2)), np.pad(PIXELS, [(2, 2), (1, 1), (0, 0)]), 0),
        (T.Pad((1, 2, 3, 0), padding_mode="reflect"), np.pad(PIXELS, [(2, 0), (1, 3), (0, 0)], "reflect"), 0),
        (T.Resize(12, "nearest"), PIXELS.repeat(2, 0).repeat(2, 1), 0),
        (T.Resize((12, 16)), np.asarray(Image.fromarray(PIXELS).resize((16, 12), Image.Resampling.BILINEAR)), 1),
        (T.RandomRotation((90, 90), expand=True), np.rot90(PIXELS), 0),
        (T.RandomResizedCrop((6, 3), scale=(2, 2), ratio=(0.5, 0.5)), PIXELS[:, 2:5], 0),
        (T.Grayscale(), GREY, 1),
        (T.BrightnessTransform((1.5, 1.5)), (PIXELS * 1.5).clip(0, 255), 1),
        (T.ContrastTransform((0.5, 0.5)), (PIXELS + GREY.mean()) / 2, 1),
        (T.ColorJitter(saturation=(0.5, 0.5)), (PIXELS + GREY) / 2, 1),
        (T.HueTransform((-0.2, -0.2)), np.apply_along_axis(hue_turned, 2, PIXELS), 1),
    ],
    ids=lambda item: type(item).__name__,
)
def test_transforms(kind, transform, expected, tolerance):
    np.testing.assert_allclose(through(transform, kind), expected, atol=tolerance + 1e-3)


def test_a_random_crop_reaches_every_position():
    random.seed(0)
    grid = np.arange(12).reshape(3, 4)
    assert {T.RandomCrop(2)(grid)[0, 0] for _ in range(99)} == {0, 1, 2, 4, 5, 6}
    assert T.RandomCrop((5, 2), pad_if_needed=True)(grid).shape == (5, 2)


def test_both_usual_pipelines_normalize_alike():
    mean, std = np.array([0.1, 0.2, 0.3]), np.array([0.5, 0.6, 0.7])
    expected = ((PIXELS / 255 - mean) / std).transpose(2, 0, 1)
    for steps in ([T.ToTensor(), T.Normalize(mean, std)], [T.Transpose(), T.Normalize(mean * 255, std * 255)]):
        image, label = T.Compose(steps)((Image.fromarray(PIXELS), "cat"))
        assert (label, np.asarray(image).dtype) == ("cat", np.float32)
        np.testing.assert_allclose(image, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (T.RandomCrop(7), r"\[7, 7\] from an image of size \[6, 8\]"),
        (T.Normalize([0, 0, 0], [1, 1, 1]), r"CHW image of shape \[6, 8, 3\]"),
        (T.Normalize(0, 0, "HWC"), "zero"),
        (T.Pad((1, 2, 3)), "1, 2 or 4"),
        (T.Resize(0), "positive"),
    ],
)
def test_bad_transforms(transform, message):
    with pytest.raises(ValueError, match=message):
        transform(PIXELS)


@pytest.mark.parametrize(
    "kind", [Image.fromarray, np.array, lambda pixels: paddle.to_tensor(pixels.transpose(2, 0, 1))]
)
def test_warping_and_erasing_any_kind_of_image(kind):
    def check(found, expected):
        assert type(found) is type(image)
        np.testing.assert_array_equal(np.array(found), np.array(kind(np.ascontiguousarray(expected))))

    image, corners = kind(square := PIXELS[:, :6].copy()), np.array([[0, 0], [6, 0], [6, 6], [0, 6]])
    shifted = np.pad(square, [(1, 0), (2, 0), (0, 0)], constant_values=9)[:6, :6]
    check(T.affine(image, 0, [2, 1], 1, 0, fill=9), shifted)
    check(T.affine(image, 90, [0, 0], 1, 0), np.rot90(square, -1))
    check(T.affine(image, 0, [0, 0], 2, 0, center=[0, 0]), square[:3, :3].repeat(2, 0).repeat(2, 1))
    sheared = [np.pad(row, [(0, 6), (0, 0)])[y : y + 6] for y, row in enumerate(square)]
    check(T.affine(image, 0, [0, 0], 1, 45, center=[0, 0.5]), sheared)
    check(T.perspective(image, corners, corners + [2, 1], fill=9), shifted)
    erased = square.copy()
    erased[1:3, 2:5] = 7
    check(T.erase(image, 1, 2, 2, 3, 7), erased)
    for idle in (T.RandomAffine(0), T.RandomPerspective(1, 0), T.RandomErasing(0)):
        check(idle(image), square)


def test_perspective_moves_each_point_to_its_end():
    start, end = np.array([[5, 5], [35, 5], [35, 35], [5, 35]]), np.array([[9, 3], [30, 8], [37, 30], [2, 36]])
    positions = np.dstack(np.meshgrid(np.arange(40.0), np.arange(40.0)))
    moved = T.perspective(positions, start + 0.5, end + 0.5, "bilinear")
    np.testing.assert_allclose(moved[end[:, 1], end[:, 0]], start, atol=1e-3)


@pytest.mark.parametrize("value", [[1, 2, 3], "random"])
def test_random_erasing_covers_its_share(value):
    erase = T.RandomErasing(1, (0.25, 0.25), (4, 4), value)
    tensor, array = erase(paddle.zeros([3, 20, 16])).numpy(), erase(np.zeros((20, 16, 3))).transpose(2, 0, 1)
    for found in (tensor, array):
        assert (found.any((0, 2)).sum(), found.any((0, 1)).sum()) == (18, 4)
        assert value == "random" or found.max((1, 2)).tolist() == value


class Python2Pickler(pickle._Pickler):
    """Writes bytes as the strings of Python 2, which the published archives hold."""

    def save(self, item, *args):
        if isinstance(item, bytes):
            return self.write(pickle.BINSTRING + struct.pack("<i", len(item)) + item)
        return super().save(item, *args)


def cifar_archive(path, pickler=Python2Pickler, **batches):
    with tarfile.open(path, "w:gz") as archive:
        for name, batch in batches.items():
            pickler(stream := io.BytesIO(), 2).dump(batch)
            member = tarfile.TarInfo(f"cifar/{name}")
            member.size = stream.tell()
            archive.addfile(member, io.BytesIO(stream.getvalue()))
    return path


@pytest.mark.parametrize("pickler", [Python2Pickler, pickle.Pickler])
def test_cifar(tmp_path, pickler, monkeypatch):
    rows = rng.integers(0, 256, (4, 3072), "uint8")
    first, second = ({b"data": rows[i : i + 2], b"labels": [i, 9], b"fine_labels": [99, i]} for i in (0, 2))
    path = cifar_archive(tmp_path / "c.tgz", pickler, data_batch_2=second, data_batch_1=first, test=second)
    train = datasets.Cifar10(path, transform=np.array)
    assert [label.tolist() for _, label in train] == [0, 9, 2, 9]
    np.testing.assert_array_equal(train[3][0].transpose(2, 0, 1).ravel(), rows[3])
    image, label = datasets.Cifar100(path, "test", backend="cv2")[0]
    assert (image.dtype, image.shape, label.dtype, label) == ("float32", (32, 32, 3), "int64", 99)
    monkeypatch.setattr("yuloh.dataset.common.download", lambda *_: path)
    assert [label for _, label in paddle.reader.firstn(paddle.dataset.cifar.test10(cycle=True), 3)()] == [2, 9, 2]
    np.testing.assert_allclose(next(paddle.dataset.cifar.test100()())[0], rows[2] / 255, 1e-6)


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ({"data_batch_1": {"data": os.getcwd}}, "only tensors, arrays and plain"),
        ({"data_batch_1": [1]}, "rows of 3072 bytes"),
        ({"data_batch_1": {"data": np.zeros((1, 3072), "uint8"), "labels": [10]}}, "10 classes"),
        ({"other": {}}, "none of its files"),
    ],
)
def test_cifar_refuses_other_contents(tmp_path, batches, message):
    with pytest.raises(ValueError, match=f"c.tgz: .*{message}"):
        datasets.Cifar10(cifar_archive(tmp_path / "c.tgz", **batches))


TENSOR_TRANSFORMS = {
    "pad": lambda image: T.pad(image, (1, 2, 3, 0), (0.1, 0.2, 0.3)),
    "mirror": lambda image: T.pad(image, 2, padding_mode="symmetric"),
    "rotate": lambda image: T.rotate(image, 25, expand=True, fill=0.5),
    "affine": lambda image: T.affine(image, 25, [1, 0], 1.2, 5, "bilinear"),
    "grey": lambda image: T.to_grayscale(image, 3),
    "brightness": lambda image: T.adjust_brightness(image, 0.7),
    "contrast": lambda image: T.adjust_contrast(image, 0.7),
    "saturation": lambda image: T.adjust_saturation(image, 0.7),
    "hue": lambda image: T.adjust_hue(image, 0.3),
}


@pytest.mark.parametrize("transform", TENSOR_TRANSFORMS.values(), ids=TENSOR_TRANSFORMS)
def test_a_batch_of_tensors_is_transformed_as_arrays_are_and_passes_gradients_on(transform):
    def by_arrays(batch):
        return np.array([transform(image.transpose(1, 2, 0)).transpose(2, 0, 1) for image in batch])

    batch, direction = np.random.default_rng(1).random((2, 2, 3, 6, 8))
    tensor = paddle.to_tensor(batch, stop_gradient=False)
    np.testing.assert_allclose((result := transform(tensor)).numpy(), by_arrays(batch), atol=1e-5)
    result.square().sum().backward()
    ahead, behind = (float(transform(paddle.to_tensor(batch + h * direction)).square().sum()) for h in (1e-6, -1e-6))
    assert np.vdot(tensor.grad.numpy(), direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def test_a_transform_without_a_gradient_refuses_an_image_that_wants_one():
    with pytest.raises(ValueError, match="no gradient"):
        T.rotate(paddle.rand([3, 4, 4], requires_grad=True), 10, "bicubic")


def test_float_arrays_run_to_255_as_the_datasets_give_them():
    np.testing.assert_allclose(T.adjust_brightness(PIXELS.astype("float32"), 1.5), (PIXELS * 1.5).clip(0, 255))


def test_one_extension_may_be_a_string(tmp_path):
    for name in ("a.jpg", "b.png"):
        (tmp_path / name).touch()
    assert datasets.ImageFolder(tmp_path, extensions=".jpg").samples == [str(tmp_path / "a.jpg")]


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_arrays_of_many_sizes_resize_as_tensors_do_and_share_plans(mode):
    rng, plans = np.random.default_rng(0), resize_corner.operator.plans
    plans.clear()
    for height, width in rng.integers(1, 33, (12, 2)):
        pixels = rng.random((height, width, 2), "float32")
        expected = paddle.nn.functional.interpolate(
            paddle.to_tensor(pixels[None]), [9, 20], mode=mode, data_format="NHWC"
        )
        np.testing.assert_allclose(T.resize(pixels, (9, 20), mode), expected[0].numpy(), atol=1e-5)
    assert len(plans) <= 4
