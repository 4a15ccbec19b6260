"""Probability distributions, transforms of them, and the divergences between them."""

from yuloh.distribution import kl, transform
from yuloh.distribution.bernoulli import Bernoulli
from yuloh.distribution.beta import Beta
from yuloh.distribution.binomial import Binomial
from yuloh.distribution.categorical import Categorical
from yuloh.distribution.cauchy import Cauchy
from yuloh.distribution.chi2 import Chi2
from yuloh.distribution.continuous_bernoulli import ContinuousBernoulli
from yuloh.distribution.dirichlet import Dirichlet
from yuloh.distribution.distribution import Distribution
from yuloh.distribution.exponential import Exponential
from yuloh.distribution.exponential_family import ExponentialFamily
from yuloh.distribution.gamma import Gamma
from yuloh.distribution.geometric import Geometric
from yuloh.distribution.gumbel import Gumbel
from yuloh.distribution.independent import Independent
from yuloh.distribution.kl import *
from yuloh.distribution.laplace import Laplace
from yuloh.distribution.lkj_cholesky import LKJCholesky
from yuloh.distribution.lognormal import LogNormal
from yuloh.distribution.multinomial import Multinomial
from yuloh.distribution.multivariate_normal import MultivariateNormal
from yuloh.distribution.normal import Normal
from yuloh.distribution.poisson import Poisson
from yuloh.distribution.student_t import StudentT
from yuloh.distribution.transform import *
from yuloh.distribution.transformed_distribution import TransformedDistribution
from yuloh.distribution.uniform import Uniform

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "ContinuousBernoulli", "Dirichlet",
    "Distribution", "Exponential", "ExponentialFamily", "Gamma", "Geometric", "Gumbel", "Independent", "Laplace",
    "LKJCholesky", "LogNormal", "Multinomial", "MultivariateNormal", "Normal", "Poisson", "StudentT",
    "TransformedDistribution", "Uniform", *kl.__all__, *transform.__all__,
]  # fmt: skip
