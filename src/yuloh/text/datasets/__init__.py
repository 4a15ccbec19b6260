"""Corpora and tables. Each is downloaded once, unless given the paths of its files."""

from yuloh.text.datasets.conll05 import Conll05st
from yuloh.text.datasets.english import Imdb, Imikolov
from yuloh.text.datasets.tables import Movielens, UCIHousing
from yuloh.text.datasets.translation import WMT14, WMT16

__all__ = ["Conll05st", "Imdb", "Imikolov", "Movielens", "UCIHousing", "WMT14", "WMT16"]
