"""The parts of a DataLoader."""

from yuloh.io.dataloader.batch_sampler import *
from yuloh.io.dataloader.dataset import *
from yuloh.io.dataloader.sampler import *
from yuloh.io.dataloader.worker import get_worker_info
