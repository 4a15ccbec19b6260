import pytest

import paddle
from paddle.optimizer import lr

EPOCHS = [0, 1, 2, 3, 5, 8, 13]
SCHEDULES = [  # with the rates that Paddle 3.3.1 gives at those epochs
    (lambda: lr.NoamDecay(4, 3), [0.0, 0.09623, 0.1925, 0.2887, 0.2236, 0.1768, 0.1387]),
    (lambda: lr.PiecewiseDecay([2, 5], [1, 2, 3]), [1.0, 1.0, 2.0, 2.0, 3.0, 3.0, 3.0]),
    (lambda: lr.NaturalExpDecay(1.0, 0.5), [1.0, 0.6065, 0.3679, 0.2231, 0.08208, 0.01832, 0.001503]),
    (lambda: lr.InverseTimeDecay(1.0, 0.5), [1.0, 0.6667, 0.5, 0.4, 0.2857, 0.2, 0.1333]),
    (lambda: lr.ExponentialDecay(1.0, 0.5), [1.0, 0.5, 0.25, 0.125, 0.03125, 0.003906, 0.0001221]),
    (lambda: lr.PolynomialDecay(1.0, 5, power=2.0), [1.0, 0.64, 0.3601, 0.1601, 0.0001, 0.0001, 0.0001]),
    (lambda: lr.PolynomialDecay(1.0, 3, cycle=True), [1.0, 0.6667, 0.3334, 0.0001, 0.1667, 0.1112, 0.1334]),
    (
        lambda: lr.LinearWarmup(lr.CosineAnnealingDecay(1.0, 6), 3, 0, 1),
        [0.0, 0.3333, 0.6667, 1.0, 0.75, 0.06699, 0.75],
    ),
    (lambda: lr.LinearWarmup(0.5, 2, 0, 1), [0.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5]),
    (lambda: lr.MultiStepDecay(1.0, [2, 4]), [1.0, 1.0, 0.1, 0.1, 0.01, 0.01, 0.01]),
    (lambda: lr.StepDecay(1.0, 3), [1.0, 1.0, 1.0, 0.1, 0.1, 0.01, 0.0001]),
    (lambda: lr.LambdaDecay(1.0, lambda e: 0.9**e), [1.0, 0.9, 0.81, 0.729, 0.5905, 0.4305, 0.2542]),
    (lambda: lr.CosineAnnealingDecay(1.0, 4, 0.1), [1.0, 0.8682, 0.55, 0.2318, 0.2318, 1.0, 0.2318]),
    (
        lambda: lr.MultiplicativeDecay(1.0, lambda e: 1 / (e + 1)),
        [1.0, 0.5, 0.1667, 0.04167, 0.001389, 2.756e-06, 1.147e-11],
    ),
    (lambda: lr.OneCycleLR(1.0, 14), [0.04, 0.2533, 0.7037, 0.9908, 0.9191, 0.5161, 0.0001]),
    (
        lambda: lr.OneCycleLR(1.0, 14, three_phase=True, anneal_strategy="linear"),
        [0.04, 0.34, 0.64, 0.94, 0.46, 0.03033, 0.0001],
    ),
    (lambda: lr.CyclicLR(0.1, 1.0, 3), [0.1, 0.4, 0.7, 1.0, 0.4, 0.7, 0.4]),
    (lambda: lr.CyclicLR(0.1, 1.0, 2, 3, mode="triangular2"), [0.1, 0.55, 1.0, 0.7, 0.1, 0.4, 0.25]),
    (
        lambda: lr.CyclicLR(0.1, 1.0, 2, mode="exp_range", exp_gamma=0.9),
        [0.1, 0.505, 0.829, 0.4281, 0.3657, 0.1, 0.2144],
    ),
    (lambda: lr.CyclicLR(0.1, 1.0, 2, scale_fn=lambda c: 1 / c), [0.1, 0.55, 1.0, 0.55, 0.325, 0.1, 0.2125]),
    (lambda: lr.LinearLR(1.0, 4), [0.3333, 0.5, 0.6667, 0.8333, 1.0, 1.0, 1.0]),
    (lambda: lr.CosineAnnealingWarmRestarts(1.0, 3), [1.0, 0.75, 0.25, 1.0, 0.25, 0.25, 0.75]),
    (lambda: lr.CosineAnnealingWarmRestarts(1.0, 2, 2, 0.1), [1.0, 0.55, 1.0, 0.8682, 0.2318, 0.8682, 0.1343]),
]


@pytest.mark.parametrize(("make", "expected"), SCHEDULES)
def test_rates_across_a_restart_at_every_epoch(make, expected):
    schedule, rates = make(), []
    for _ in range(14):
        rates.append(schedule())
        state, schedule = schedule.state_dict(), make()
        schedule.set_state_dict(state)
        schedule.step()
    assert [rates[epoch] for epoch in EPOCHS] == pytest.approx(expected, rel=1e-3)
    schedule.step(3)
    assert schedule() == pytest.approx(expected[3], rel=1e-3)


def test_reduce_on_plateau():
    schedule, rates = lr.ReduceOnPlateau(1.0, patience=1, cooldown=2, factor=0.5, min_lr=0.2), []
    for metric in [5, 4, 4, 4, 1, 4, 4, 4, 3, 3, 3, 3, 3, 3, 3, 3]:
        schedule.step(paddle.to_tensor([metric]))
        rates.append(schedule())
    assert rates == [
        1.0,
        1.0,
        1.0,
        0.5,
        0.5,
        0.5,
        0.5,
        0.25,
        0.25,
        0.25,
        0.25,
        0.25,
        0.2,
        0.2,
        0.2,
        0.2,
    ]  # from Paddle 3.3.1


@pytest.mark.parametrize(("mode", "metric"), [("min", -1.0), ("max", -1.0), ("max", 1.0)])
def test_a_flat_metric_is_a_plateau_whatever_its_sign(mode, metric):
    schedule = lr.ReduceOnPlateau(1.0, mode, patience=0)
    schedule.step(metric)
    schedule.step(metric)
    assert schedule() == 0.1


def test_a_subclass_defines_only_its_rate(capsys):
    class Harmonic(lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / (self.last_epoch + 1)

    assert Harmonic(1.0, last_epoch=2, verbose=True)() == 0.25
    assert capsys.readouterr().out == "Epoch 3: Harmonic set learning rate to 0.25.\n"


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: lr.StepDecay("fast", 2), TypeError, "learning_rate"),
        (lambda: lr.StepDecay(-1.0, 2), ValueError, "learning_rate"),
        (lambda: lr.StepDecay(1.0, 2.5), TypeError, "step_size"),
        (lambda: lr.StepDecay(1.0, 2, gamma=2), ValueError, "gamma"),
        (lambda: lr.StepDecay(1.0, 2).set_state_dict({}), RuntimeError, "last_epoch"),
        (lambda: lr.MultiStepDecay(1.0, [3, 2]), ValueError, "milestones"),
        (lambda: lr.PiecewiseDecay([1, 2], [1.0, 0.5]), ValueError, "one more value"),
        (lambda: lr.LambdaDecay(1.0, 0.5), TypeError, "lr_lambda"),
        (lambda: lr.CyclicLR(0.1, 1.0, 2, mode="square"), ValueError, "mode"),
        (lambda: lr.OneCycleLR(1.0, 10).step(11), ValueError, "total_steps"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()
