"""The published datasets of text and images, from small archives in their formats, and readers."""

import gzip
import hashlib
import io
import random
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.io
from PIL import Image

import paddle
from paddle import reader, text, vision


def tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member, content = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return str(path)


def listed(dataset):
    return [[field.tolist() for field in dataset[index]] for index in range(len(dataset))]


def picture(shade, format):
    Image.new("L" if format == "png" else "RGB", (3, 2), (shade,) * (1 if format == "png" else 3)).save(
        stream := io.BytesIO(), format
    )
    return stream.getvalue()


def test_imdb(tmp_path):
    reviews = {"train/neg/0.txt": "Bad, bad film!", "train/pos/1.txt": "A good film.\r\n", "test/pos/2.txt": "film? a"}
    path = tar(
        tmp_path / "a.tgz", {f"aclImdb/{name}": x for name, x in (reviews | {"train/unsup/3.txt": "z z"}).items()}
    )
    train = text.Imdb(path, cutoff=1)
    assert train.word_idx == {b"film": 0, b"a": 1, b"bad": 2, "<unk>": 3}
    assert listed(train) == [[[1, 3, 0], [0]], [[2, 2, 0], [1]]]
    assert listed(text.Imdb(path, "test", 1)) == [[[0, 1], [0]]]


def test_imikolov(tmp_path):
    parts = {"train": " a b a \n a c \n", "valid": " b a \n a b b\n a\n", "test": " c a \n a b a b\n"}
    path = tar(tmp_path / "a.tgz", {f"./simple-examples/data/ptb.{name}.txt": x for name, x in parts.items()})
    runs = text.Imikolov(path, window_size=4, min_word_freq=1)
    assert runs.word_idx == {b"a": 0, "<e>": 1, "<s>": 2, b"b": 3, "<unk>": 4}
    assert listed(runs) == [[2, 0, 3, 0], [0, 3, 0, 1], [2, 0, 4, 1]]
    assert listed(text.Imikolov(path, "SEQ", 3, "test", 1)) == [[[2, 4, 0], [4, 0, 1]]]


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def test_wmt14(tmp_path, start, end):
    files = {
        "src.dict": ["<s>", "<e>", "<unk>", "one", "two", "three"],
        "trg.dict": ["<s>", "<e>", "<unk>", "deux", "un"],
        "train/train": ["one three\tun deux", "", "no tab", "one " * 79 + "\tun"],
    }
    path = tar(tmp_path / "a.tgz", {f"wmt14/{name}": start + end.join(rows) for name, rows in files.items()})
    pairs = text.WMT14(path, dict_size=5)
    assert listed(pairs) == [[[0, 3, 2, 1], [0, 4, 3], [4, 3, 1]]]
    assert pairs.get_dict(reverse=True)[1][3] == "deux"


def test_wmt16_has_a_dictionary_for_each_language(tmp_path):
    path = tar(tmp_path / "a.tgz", {"wmt16/train": "a dog\tein hund\ndog\thund\n", "wmt16/val": "a dog\tder hund\n"})
    pairs = text.WMT16(path, "val", 5, 4, "de")
    assert pairs.get_dict("en") == {"<s>": 0, "<e>": 1, "<unk>": 2, "dog": 3}
    assert listed(pairs) == [[[0, 2, 3, 1], [0, 2, 3], [2, 3, 1]]]


def test_movielens(tmp_path):
    with zipfile.ZipFile(path := str(tmp_path / "a.zip"), "w") as archive:
        archive.writestr("ml-1m/users.dat", "1::F::25::10::48067\n")
        archive.writestr("ml-1m/movies.dat", "7::Été Été (1995)::Drama\n".encode("latin-1"))
        archive.writestr("ml-1m/ratings.dat", "".join(f"1::7::{stars}::0\n" for stars in range(1, 6)))
    user_and_film = [[1], [1], [2], [10], [7], [0], [0, 0]]
    assert listed(text.Movielens(path, "test", 0.55)) == [[*user_and_film, [rating]] for rating in (-3, 3, 5)]
    assert [sample[-1] for sample in listed(text.Movielens(path, "train", 0.55))] == [[-1], [1]]


def test_conll05(tmp_path):
    words = "he\nsaid\nshe\nleft\nit\n\n"
    roles = "- (A0*) *\nsay (V*) *\n- (A1* (A0*)\nleave * (V*)\n- *) *\n\n"
    folder = "conll05st-release/test.wsj/{0}/test.wsj.{0}.gz"
    files = {folder.format(name): gzip.compress(x.encode()) for name, x in [("words", words), ("props", roles)]}
    lists = {"w": "<unk>\nbos\neos\nhe\nsaid\nleft\n", "v": "leave\nsay\n", "t": "B-A0\nI-A1\nB-V\nO\n", "e": ""}
    for name, content in lists.items():
        (tmp_path / name).write_text(content)
    dataset = text.Conll05st(tar(tmp_path / "a.tgz", files), *(str(tmp_path / name) for name in lists))
    said, left = listed(dataset)
    assert said[:-1] == [[3, 4, 0, 5, 0], *([number] * 5 for number in (1, 3, 4, 0, 5, 1)), [1, 1, 1, 1, 0]]
    assert [vector[0] for vector in left[1:-1]] == [4, 0, 5, 0, 2, 0, 0]
    assert said[-1] == [dataset.get_dict()[2][tag] for tag in ("B-A0", "B-V", "B-A1", "I-A1", "I-A1")]
    assert left[-1] == [dataset.get_dict()[2][tag] for tag in ("O", "O", "B-A0", "B-V", "O")]


def test_housing(tmp_path):
    np.savetxt(path := str(tmp_path / "a.data"), np.arange(70).reshape(5, 14))
    assert listed(text.UCIHousing(path, "test")) == [[[0.5] * 13, [69]]]
    assert listed(text.UCIHousing(path))[1] == [[-0.25] * 13, [27]]


def test_flowers(tmp_path):
    path = tar(tmp_path / "a.tgz", {f"jpg/image_0000{n}.jpg": picture(64 * n, "jpeg") for n in (1, 2, 3)})
    scipy.io.savemat(labels := str(tmp_path / "l.mat"), {"labels": np.array([[5, 6, 102]], "uint8")})
    scipy.io.savemat(parts := str(tmp_path / "p.mat"), {"tstid": [[3, 1]], "trnid": [[2]], "valid": [[1]]})
    train = listed(vision.datasets.Flowers(path, labels, parts, backend="cv2"))
    assert [(image[1][2], label) for image, label in train] == [([192] * 3, [102]), ([64] * 3, [5])]
    assert vision.datasets.Flowers(path, labels, parts, "test", lambda image: image.size)[0][0] == (3, 2)


def test_voc(tmp_path):
    files = {"ImageSets/Segmentation/val.txt": "b\r\n", "ImageSets/Segmentation/trainval.txt": "a\nb\n"}
    for shade, name in enumerate("ab"):
        files |= {
            f"JPEGImages/{name}.jpg": picture(128, "jpeg"),
            f"SegmentationClass/{name}.png": picture(shade, "png"),
        }
    path = tar(tmp_path / "a.tar", {f"VOCdevkit/VOC2012/{name}": content for name, content in files.items()})
    assert listed(vision.datasets.VOC2012(path, "valid", backend="cv2")) == [[[[[128] * 3] * 3] * 2, [[1] * 3] * 2]]
    train = vision.datasets.VOC2012(path)
    assert (len(train), train[0][1].getpixel((0, 0))) == (2, 0)


@pytest.mark.parametrize("dataset", [text.Imdb, text.Movielens, text.UCIHousing, vision.datasets.VOC2012])
def test_the_wrong_file_is_named(tmp_path, dataset):
    (tmp_path / "page.html").write_text("<html>")
    for path in (tmp_path / "page.html", tar(tmp_path / "other.tgz", {"other": ""})):
        with pytest.raises(ValueError, match=f"cannot read {path}: "):
            dataset(path)


def test_a_damaged_copy_in_the_cache_is_fetched_again(data_home, served, monkeypatch):
    folder, url = served
    np.savetxt(folder / "housing.data", np.arange(70).reshape(5, 14))
    digest = hashlib.md5((folder / "housing.data").read_bytes()).hexdigest()
    table = text.UCIHousing.TABLE._replace(url=f"{url}/housing.data", md5sum=digest)
    monkeypatch.setattr(text.UCIHousing, "TABLE", table)
    assert len(text.UCIHousing()) == 4
    with pytest.raises(OSError, match=r"cannot fetch http.*/gone: HTTP Error 404.*uci_housing/gone"):
        table._replace(url=f"{url}/gone").path(None, True)
    (data_home / "uci_housing/housing.data").write_text("0 1")
    assert [price.tolist() for _, price in paddle.dataset.uci_housing.test()()] == [[69]]


def test_readers():
    def numbers():
        return range(5)

    assert list(reader.firstn(reader.chain(numbers, numbers), 7)()) == [0, 1, 2, 3, 4, 0, 1]
    assert list(reader.map_readers(pow, numbers, numbers)()) == [1, 1, 4, 27, 256]
    assert list(reader.buffered(numbers, 2)()) == [0, 1, 2, 3, 4]
    assert list(reader.xmap_readers(str, numbers, 3, 2, True)()) == list("01234")
    once = reader.cache(lambda remaining=iter("ab"): remaining)  # noqa: B008
    assert [*once(), *once()] == list("abab")
    assert list(reader.compose(lambda: [(1, 2)], numbers, check_alignment=False)()) == [(1, 2, 0)]
    with pytest.raises(ValueError):
        list(reader.compose(once, numbers)())
    random.seed(1)
    assert list(reader.shuffle(numbers, 3)()) == [1, 2, 0, 3, 4]


def test_a_failure_reaches_through_a_buffer():
    with pytest.raises(ZeroDivisionError):
        list(reader.buffered(lambda: (1 / n for n in (1, 0)), 4)())
