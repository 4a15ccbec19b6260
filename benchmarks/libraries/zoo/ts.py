"""PaddleTS: forecasters, each through the library's own fit and predict."""
# ruff: noqa: E402

import collections
import sys
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
from subjects import PROGRAMS, generator, settled

for name in (
    "chinese_calendar",
    "pywt",
    "seaborn",
    "more_itertools",
    "statsmodels",
    "statsmodels.api",
    "statsmodels.tsa.stattools",
    "docx",
    "docx.shared",
):  # for features that these runs leave out
    sys.modules[name] = MagicMock()
collections.Iterable = collections.abc.Iterable  # as in the Python of its day, and below the NumPy
reshape = np.reshape
np.reshape = lambda array, shape=None, newshape=None, **rest: reshape(array, newshape or shape, **rest)

from paddlets import TSDataset
from paddlets.models import forecasting as F

FORECASTERS = {
    "lstm": (F.RNNBlockRegressor, {"rnn_type_or_module": "LSTM", "hidden_size": 16}),
    "lstnet": (F.LSTNetRegressor, {"skip_size": 3, "channels": 4}),
    "tcn": (F.TCNRegressor, {"hidden_config": [8, 8]}),
    "nbeats": (F.NBEATSModel, {"generic_architecture": False}),
    "nhits": (F.NHiTSModel, {"layer_widths": 32}),
    "transformer": (F.TransformerModel, {"dropout_rate": 0.0}),
    "scinet": (F.SCINetModel, {"dropout_rate": 0.0}),
}


def forecast(kind, options):
    def run():
        hours = np.arange(96)
        columns = {"load": np.sin(hours / 4), "heat": generator("heat").randn(96), "hour": hours % 24 / 24}
        table = pd.DataFrame(columns, dtype="float32")
        series = TSDataset.load_from_dataframe(
            table, target_cols="load", observed_cov_cols="heat", known_cov_cols="hour"
        )
        past, _ = series.split(80)
        forecaster = kind(24, 6, max_epochs=2, batch_size=64, seed=0, **options)
        network = forecaster._init_network
        forecaster._init_network = lambda: settled(network())
        forecaster.fit(past, past)
        return forecaster.predict(past).to_numpy()

    return run


PROGRAMS.update({name: forecast(*row) for name, row in FORECASTERS.items()})
