"""What libraries use to keep data sets on disk."""

from yuloh.dataset import common
