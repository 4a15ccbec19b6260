"""Where data sets are kept, and their digests."""

import os

from yuloh.utils.download import md5file

__all__ = ["DATA_HOME", "md5file"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")
