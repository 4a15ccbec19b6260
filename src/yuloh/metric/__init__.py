"""Measures of a classifier's quality."""

from yuloh.metric.metrics import *
