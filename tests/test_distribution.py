"""Distributions against scipy.stats, divergences against quadrature, and transforms against their Jacobians."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import paddle
from paddle import distribution as D
from paddle import static


def T(data, **settings):
    return paddle.to_tensor(np.asarray(data, "float64"), **settings)


def close(got, expected, tolerance=1e-7):
    np.testing.assert_allclose(got.numpy(), expected, tolerance, tolerance)


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


# Each has SciPy's twin, and two sets of parameters.
SCALARS = {
    D.Normal: (stats.norm, [1, 2], [0, 3]),
    D.Uniform: (lambda low, high: stats.uniform(low, high - low), [1, 2], [0, 4]),
    D.Laplace: (stats.laplace, [1, 2], [0, 3]),
    D.Cauchy: (stats.cauchy, [1, 2], [0, 3]),
    D.Gumbel: (stats.gumbel_r, [1, 2], [0, 3]),
    D.LogNormal: (lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)), [1, 0.5], [0, 1]),
    D.Exponential: (lambda rate: stats.expon(scale=1 / rate), [2], [0.5]),
    D.Gamma: (lambda a, rate: stats.gamma(a, scale=1 / rate), [3, 2], [0.5, 1]),
    D.Chi2: (stats.chi2, [3], [5]),
    D.Beta: (stats.beta, [2, 3], [0.5, 1]),
    D.StudentT: (stats.t, [5, 1, 2], [1.5, 0, 1]),
    D.ContinuousBernoulli: (lambda p: stats.truncexpon(b := -special.logit(p), scale=1 / b), [0.2], [0.4995]),
    D.Bernoulli: (stats.bernoulli, [0.3], [0.6]),
    D.Geometric: (lambda p: stats.geom(p, loc=-1), [0.3], [0.6]),
    D.Binomial: (lambda n, p: stats.binom(np.asarray(n, int), p), [5, 0.3], [400, 0.6]),
    D.Poisson: (stats.poisson, [3], [200]),
}


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def log_density(twin, x):
    return twin.logpmf(x) if hasattr(twin, "pmf") else twin.logpdf(x)


@each(SCALARS)
def test_against_scipy(kind):
    make, *sets = SCALARS[kind]
    batch = np.array(sets, "float64").T
    ours, twin = kind(*map(T, batch)), make(*batch)
    x = twin.ppf(levels := np.array([[0.1], [0.5], [0.8]]))
    assert (ours.batch_shape, ours.event_shape) == ((2,), ())
    close(ours.log_prob(T(x)), log_density(twin, x))
    close(ours.prob(T(x)), np.exp(log_density(twin, x)))
    close(ours.entropy(), twin.entropy())
    if kind is not D.Cauchy:
        close(ours.mean, twin.mean())
        close(ours.stddev, twin.std(), 1e-5)
    if hasattr(ours, "cdf"):
        close(ours.cdf(T(x)), twin.cdf(x))
    if hasattr(ours, "icdf"):
        close(ours.icdf(T(levels)), x)
    drawn = ours.sample([100, 50])
    assert drawn.shape == [100, 50, 2] and drawn.dtype == paddle.float64 and ours.sample().shape == [2]
    np.testing.assert_allclose((drawn.numpy().reshape(-1, 1, 2) <= x).mean(0), twin.cdf(x), atol=0.03)


@each([kind for kind in SCALARS if kind not in (D.Gumbel, D.StudentT)])
def test_divergence(kind):
    make, first, second = SCALARS[kind]
    p, q = make(*first), make(*second)
    if hasattr(p, "pmf"):
        support = np.arange(min(p.support()[1], 200) + 1)
        expected = p.pmf(support) @ (p.logpmf(support) - q.logpmf(support))
    else:
        expected = integrate.tanhsinh(lambda u: p.logpdf(x := p.ppf(u)) - q.logpdf(x), 1e-12, 1 - 1e-12).integral
    close(kind(*map(T, first)).kl_divergence(kind(*map(T, second))), expected, 1e-5)


@each([kind for kind in SCALARS if not hasattr(SCALARS[kind][0](*SCALARS[kind][1]), "pmf") and kind is not D.Cauchy])
def test_samples_carry_the_gradient_of_the_mean(kind):
    given = [T(item, stop_gradient=False) for item in SCALARS[kind][1]]
    expected = paddle.grad(kind(*given).mean, given, allow_unused=True)
    for got, wanted in zip(paddle.grad(kind(*given).rsample([20000]).mean(), given), expected):
        close(got, 0 if wanted is None else wanted.numpy(), 0.05)
    assert kind(*given).sample().stop_gradient == (kind not in (D.Normal, D.Uniform, D.LogNormal))


@pytest.mark.parametrize("a", [0.05, 1, 7, 3000])
def test_a_gamma_sample_moves_as_its_quantile_does(a):
    concentration = T([a] * 50, stop_gradient=False)
    (drawn := D.Gamma(concentration, 1.0).rsample()).backward()
    above, below = (special.gammaincinv(a + step, special.gammainc(a, drawn.numpy())) for step in (a / 1e6, -a / 1e6))
    np.testing.assert_allclose(concentration.grad.numpy(), (above - below) / (a / 5e5), 1e-4)


def test_edges_of_the_parameters():
    close(D.Binomial(4, T([0, 1])).entropy(), [0, 0])
    close(D.Binomial(4, T([0, 1])).prob(T(4)), [0, 1])
    close(D.Poisson(T(0)).entropy(), 0)
    close(D.Geometric(T(1)).entropy(), 0)
    close(D.Categorical(T([0, -np.inf, 0])).entropy(), np.log(2))
    close(D.ContinuousBernoulli(T(0.5)).variance, 1 / 12)
    close(D.Dirichlet(paddle.full([3], 1e-4)).sample([100]).sum(-1), 1, 1e-6)
    assert D.Binomial(5, 0.5).kl_divergence(D.Binomial(3, 0.5)) == np.inf


def test_categorical_reads_its_logits_as_paddle_does():
    logits = np.array([[1.0, 2, 5], [1, 1, 2]])
    ours, chances = D.Categorical(T(logits)), special.softmax(logits, -1)
    close(ours.entropy(), stats.entropy(chances, axis=-1))
    close(ours.kl_divergence(D.Categorical(T([0, 0, 0]))), stats.entropy(chances, [1, 1, 1], axis=-1)[:, None])
    close(paddle.nn.functional.one_hot(ours.sample([5000]), 3).mean(0), chances, 0.03)
    close(ours.probs(paddle.to_tensor([2, 0])), [[5 / 8, 1 / 8], [1 / 2, 1 / 4]])
    close(ours.log_prob(paddle.to_tensor([[2], [0]])), np.log([[5 / 8], [1 / 4]]))


COVARIANCE = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1.5]])
NORMAL = stats.multivariate_normal([1, 2, 3], COVARIANCE)


@pytest.mark.parametrize(
    ("make", "twin"),
    [
        (lambda: D.Dirichlet(T([[0.5, 2, 3]] * 2)), stats.dirichlet([0.5, 2, 3])),
        (lambda: D.Multinomial(6, T([[1, 3, 4]] * 2)), stats.multinomial(6, [0.125, 0.375, 0.5])),
        (lambda: D.MultivariateNormal(T([[1, 2, 3]] * 2), T(COVARIANCE)), NORMAL),
        (lambda: D.MultivariateNormal(T([1, 2, 3]), precision_matrix=T([np.linalg.inv(COVARIANCE)] * 2)), NORMAL),
        (lambda: D.MultivariateNormal(T([1, 2, 3]), scale_tril=T([np.linalg.cholesky(COVARIANCE)] * 2)), NORMAL),
        (lambda: D.Independent(D.Normal(T([[1, 2, 3]] * 2), 2), 1), stats.multivariate_normal([1, 2, 3], 4)),
    ],
)
def test_vectors_against_scipy(make, twin):
    ours = make()
    mean, covariance = (item() if callable(item) else item for item in (twin.mean, twin.cov))
    assert (ours.batch_shape, ours.event_shape) == ((2,), (3,))
    close(ours.mean, [mean] * 2)
    close(ours.variance, [np.diag(covariance)] * 2)
    close(ours.entropy(), [twin.entropy()] * 2)
    drawn = ours.sample([10000])
    close(ours.log_prob(drawn[:3]), [[log_density(twin, x) for x in pair] for pair in drawn.numpy()[:3]])
    close(drawn.mean([0, 1]), mean, 0.03)
    np.testing.assert_allclose(np.cov(drawn.numpy().reshape(-1, 3).T), covariance, atol=0.04 * covariance.max())


def test_divergences_of_vectors():
    for p, q in [
        (D.Dirichlet(T([1, 2, 3])), D.Dirichlet(T([2, 2, 1]))),
        (D.MultivariateNormal(T([1, 2, 3]), T(COVARIANCE)), D.MultivariateNormal(T([[0, 2, 2]] * 2), T(np.eye(3)))),
    ]:
        drawn = p.sample([20000, 1])
        close(D.kl_divergence(p, q), (p.log_prob(drawn) - q.log_prob(drawn)).mean(0).numpy().squeeze(), 0.03)


@pytest.mark.parametrize("method", ["onion", "cvine"])
def test_correlation_matrices(method):
    factors = D.LKJCholesky(4, T([0.7, 3]), method).sample([5000]).numpy()
    matrices = factors @ factors.mT
    assert factors.shape == (5000, 2, 4, 4) and not np.triu(factors, 1).any()
    # Each correlation has a symmetric beta distribution on [-1, 1].
    for found, concentration in zip((matrices**2).mean(0), (0.7, 3)):
        np.testing.assert_allclose(found, np.where(np.eye(4), 1, 1 / (2 * concentration + 3)), atol=0.015)


def test_the_density_of_correlation_factors_integrates_to_one():
    flat, peaked = D.LKJCholesky(3, T(1)), D.LKJCholesky(3, T(2))
    drawn = flat.sample([20000])
    close(flat.prob(drawn) / drawn[:, 1, 1], 2 / np.pi**2)  # the volume of the 3 by 3 correlation matrices
    close((peaked.prob(drawn) / flat.prob(drawn)).mean(), 1, 0.02)


def test_an_exponential_family_needs_only_its_log_normalizer():
    class Waiting(D.ExponentialFamily):
        _mean_carrier_measure = 0

        def __init__(self, rate):
            super().__init__(rate.shape)
            self.rate = rate

        _natural_parameters = property(lambda self: (-self.rate,))

        def _log_normalizer(self, x):
            return -(-x).log()

    rate, other = T([2, 3], stop_gradient=False), T([1, 5])
    close(entropy := Waiting(rate).entropy(), stats.expon(scale=[1 / 2, 1 / 3]).entropy())
    close(paddle.grad(entropy, rate)[0], [-1 / 2, -1 / 3])
    close(Waiting(other).kl_divergence(Waiting(rate)), D.Exponential(other).kl_divergence(D.Exponential(rate)).numpy())
    with pytest.raises(NotImplementedError):
        D.kl_divergence(Waiting(rate), D.Exponential(other))
    D.register_kl(Waiting, D.ExponentialFamily)(lambda p, q: "nearest")
    assert D.kl_divergence(Waiting(rate), D.Exponential(other)) == "nearest"


AFFINE = D.AffineTransform(T(1), T(-2))
TRANSFORMS = [
    AFFINE,
    D.ExpTransform(),
    D.PowerTransform(T(3)),
    D.SigmoidTransform(),
    D.TanhTransform(),
    D.StickBreakingTransform(),
    D.ReshapeTransform((4,), (2, 2)),
    D.IndependentTransform(AFFINE, 1),
    D.ChainTransform([AFFINE, D.ReshapeTransform((4,), (2, 2)), D.ExpTransform()]),
    D.StackTransform([AFFINE, D.ExpTransform()] * 2, -1),
]


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda transform: type(transform).__name__)
def test_transform(transform):
    x = T([0.2, 0.9, 1.4, 0.5])
    y = transform(x)
    assert transform.forward_shape([4]) == tuple(y.shape) and transform.inverse_shape(y.shape) == (4,)
    close(transform.inverse(y), x.numpy())
    jacobian = [
        (transform(x + T(step)) - transform(x - T(step))).numpy().ravel()[:4] / 2e-6 for step in np.eye(4) / 1e6
    ]
    close(transform.inverse_log_det_jacobian(y), -transform.forward_log_det_jacobian(x).numpy())
    moved = transform(D.Independent(D.Normal(T([0] * 4), 1), 1))
    assert moved.event_shape == tuple(y.shape) and moved.sample([2]).shape == [2, *y.shape]
    close(moved.log_prob(y), stats.norm.logpdf(x.numpy()).sum() - np.linalg.slogdet(jacobian)[1])


def test_transforms_that_are_not_injective():
    assert [part.tolist() for part in D.AbsTransform().inverse(T([2]))] == [[-2], [2]]
    close(D.SoftmaxTransform()(D.SoftmaxTransform().inverse(T([0.2, 0.8]))), [0.2, 0.8])
    with pytest.raises(NotImplementedError, match="not injective"):
        D.ChainTransform([AFFINE, D.AbsTransform()]).forward_log_det_jacobian(T(1))


@each([*SCALARS, D.Categorical, D.Dirichlet])
def test_a_program_with_an_unknown_batch(kind):
    first, *rest = SCALARS[kind][1] if kind in SCALARS else [[1, 2]]
    array = np.array([first] * 3, "float64")
    with paddle.pir_utils.OldIrGuard(), static.program_guard(static.Program()):
        ours = kind(static.data("x", [None, *array.shape[1:]], "float64"), *rest)
        drawn = ours.sample([2])
        fetches = [drawn, ours.entropy(), ours.log_prob(drawn.T if kind is D.Categorical else drawn)]
        drawn, entropy, density = static.Executor().run(feed={"x": array}, fetch_list=fetches)
    eager = kind(T(array), *rest)
    assert drawn.shape[:2] == (2, 3)
    close(eager.entropy(), entropy)
    spec = static.InputSpec([None, *array.shape[1:]], "float64")
    compiled = paddle.jit.to_static(
        lambda x: [(made := kind(x, *rest)).entropy(), made.sample([2])], [spec], full_graph=True
    )
    close(compiled(T(array))[0], entropy)
    assert compiled(T(array[:1]))[1].shape[:2] == [2, 1]
    close(eager.log_prob(paddle.to_tensor(drawn.T if kind is D.Categorical else drawn)), density)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: D.Normal(0, 1).sample(3), TypeError),
        (lambda: D.Normal([0, 1], [1, 2, 3]), ValueError),
        (lambda: D.Cauchy(0, 1).mean, ValueError),
        (lambda: D.Chi2(-1.0), ValueError),
        (lambda: D.StudentT(1, 0, 0), ValueError),
        (lambda: D.Dirichlet(T(1)), ValueError),
        (lambda: D.Multinomial(0, T([1])), ValueError),
        (lambda: D.MultivariateNormal(T([0])), ValueError),
        (lambda: D.MultivariateNormal(T([0, 0]), T(COVARIANCE)), ValueError),
        (lambda: D.LKJCholesky(3, 1.0, "other"), ValueError),
        (lambda: D.Independent(D.Normal(0, 1), 1), ValueError),
        (lambda: D.kl_divergence(D.Normal(0, 1), D.Laplace(0, 1)), NotImplementedError),
        (lambda: D.ReshapeTransform((2,), (3,)), ValueError),
        (lambda: D.StickBreakingTransform().forward(T(1)), ValueError),
        (lambda: D.ChainTransform([paddle.exp]), TypeError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call()
