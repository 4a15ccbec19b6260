"""PaddleScience: equations with higher derivatives, neural operators, and forecasts in time."""

import inspect

import numpy as np
import ppsci
from ppsci import arch, equation
from ppsci.arch.tgcn import TGCN
from subjects import Feed, Subject, generator, model, normal, program, settled

import paddle


def informed(layer, law, large):
    points = {key: normal(key, 4096 if large else 32, 1) for key in layer.input_keys}
    for column in points.values():
        column.stop_gradient = False

    def evaluator(side):
        return (lambda at: side(at | layer(at))) if inspect.isfunction(side) else ppsci.lambdify(side, layer)

    residuals = [evaluator(side) for side in law.equations.values()]

    def loss(_):
        total = sum(residual(dict(points)).square().mean() for residual in residuals)
        ppsci.autodiff.clear()
        return total

    return Subject(layer, loss, [{key: Feed(column, 0) for key, column in points.items()}], "Adam")


def fitted(layer, **data):
    def loss(net):
        results = paddle.utils.flatten(net(dict(data)))
        return sum((result - normal("target", *result.shape[-1:])).square().mean() for result in results)

    return Subject(layer, loss, [{key: Feed(x, 0) for key, x in data.items()}], "Adam")


@model
def navier_stokes(large):
    layer = arch.MLP(("x", "y"), ("u", "v", "p"), *(9, 50) if large else (3, 20))
    return informed(layer, equation.NavierStokes(0.01, 1.0, 2, False), large)


@model
def biharmonic(large):
    return informed(arch.MLP(("x",), ("u",), 3, 20), equation.Biharmonic(1, -1.0, 1.0), large)


@model
def allen_cahn(large):
    """A PirateNet with periodic and Fourier features, and factored weights."""
    width, extras = 128 if large else 16, {"periods": {"x": (2.0, False)}, "random_weight": {"mean": 1.0, "std": 0.1}}
    layer = arch.PirateNet(("t", "x"), ("u",), 2, width, fourier={"dim": width, "scale": 2.0}, **extras)
    return informed(layer, equation.AllenCahn(0.01), large)


@model
def elasticity(large):
    stresses = [f"sigma_{pair}" for pair in ("xx", "yy", "xy")]
    layer = arch.MLP(("x", "y"), ("u", "v", *stresses), 4, 128 if large else 16, "silu", weight_norm=True)
    law = equation.LinearElasticity(lambda_=1.5, mu=1.0, dim=2)
    law.equations = {name: side for name, side in law.equations.items() if "traction" not in name}
    return informed(layer, law, large)


@model
def deeponet(large):
    batch = 10000 if large else 8
    layer = arch.DeepONet("u", "y", "G", 100, 40, 1, 1, 40, 40)
    return fitted(layer, u=normal("u", batch, 100), y=normal("y", batch, 1))


@model
def fourcastnet(large):
    grid, width = ((128, 256), 256) if large else ((16, 32), 32)
    layer = arch.AFNONet(("x",), ("G",), grid, (4, 4), 3, 2, embed_dim=width, depth=2, num_blocks=4)
    return fitted(layer, x=normal("x", 2, 3, *grid))


@model
def fourier_operator(large):
    batch, modes, points = (16, 64, 2001) if large else (2, 8, 101)
    return fitted(arch.FNO1d(modes=modes, width=modes, output_np=points), input=normal("x", batch, points, 2))


@model
def flow_unet(large):
    batch, grid = (8, (172, 79)) if large else (2, (24, 19))
    return fitted(arch.UNetEx("x", "y", 3, 3, 5, (8, 16, 32), 2, False), x=normal("x", batch, 3, *grid))


@model
def traffic_forecast(large):
    batch, roads = (16, 170) if large else (2, 10)
    links = np.float32(generator("links").rand(roads, roads) / roads)
    layer = TGCN(("x",), ("y",), links, 1, 32, 64, 2, 2, 3, 0.0, 0.1, 12, 12)
    return fitted(layer, x=normal("x", batch, 12, roads, 1))


@model
def lorenz_transformer(large):
    batch, steps = (16, 64) if large else (2, 8)
    subject = fitted(arch.PhysformerGPT2(("x",), ("y",), 4, steps, 32, 4), x=normal("x", batch, steps, 32))
    subject.feeds = None  # in evaluation it rolls out 256 steps in Python
    return subject


@program
def solver():
    """Laplace's equation on a square: Adam and then L-BFGS, a validator, checkpoints and export."""
    layer, square = settled(arch.MLP(("x", "y"), ("u",), 3, 20)), ppsci.geometry.Rectangle((0, 0), (1, 1))
    data = {"dataset": "IterableNamedArrayDataset", "iters_per_epoch": 1, "batch_size": 64}
    exact, loss = {"u": lambda at: np.cos(at["x"]) * np.cosh(at["y"])}, ppsci.loss.MSELoss("mean")
    found = {"u": lambda out: out["u"]}
    constraints = [
        ppsci.constraint.InteriorConstraint(equation.Laplace(2).equations, {"laplace": 0}, square, data, loss),
        ppsci.constraint.BoundaryConstraint(found, exact, square, data, loss),
    ]
    data = {"dataset": "IterableNamedArrayDataset", "total_size": 64}
    validator = ppsci.validate.GeometryValidator(
        found, exact, square, data, loss, metric={"MSE": ppsci.metric.MSE()}, name="u"
    )
    errors = []
    for optimizer in (ppsci.optimizer.Adam(1e-3), ppsci.optimizer.LBFGS(max_iter=3)):
        settings = {"epochs": 2, "iters_per_epoch": 1, "validator": {"u": validator}, "device": "cpu"}
        run = ppsci.solver.Solver(layer, {c.name: c for c in constraints}, "out", optimizer(layer), **settings)
        run.train()
        errors.append(run.eval()[0])
    run.export([{key: paddle.static.InputSpec([None, 1], "float32", key) for key in "xy"}], "out/model")
    points = {key: normal(key, 5, 1) for key in "xy"}
    return errors, run.predict(points, batch_size=2), paddle.jit.load("out/model")(*points.values())
