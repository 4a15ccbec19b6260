"""The update rules as their papers give them, in NumPy. Each returns the new parameter, then its accumulators."""

import numpy as np


def sgd(p, g, rate, decay=0):
    return [p - rate * (g + decay * p)]


def momentum(p, g, rate, velocity, mu, decay=0, rescale_grad=1, use_nesterov=False):
    g = g * rescale_grad + decay * p
    velocity = mu * velocity + g
    return [p - rate * (g + mu * velocity if use_nesterov else velocity), velocity]


def adam(p, g, rate, m, v, power1, power2, beta1, beta2, epsilon, peak=None, decay=0):
    g = g + decay * p
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
    peaks = [] if peak is None else [np.maximum(peak, v)]
    corrected = [*peaks, v][0] / (1 - power2.item())
    p = p - rate * m / (1 - power1.item()) / (np.sqrt(corrected) + epsilon)
    return [p, m, v, power1 * beta1, power2 * beta2, *peaks]


def adamw(p, g, rate, *rest, coeff=0.01):
    return adam(p * (1 - rate * coeff), g, rate, *rest)


def lamb(p, g, rate, m, v, power1, power2, beta1, beta2, epsilon, weight_decay, always_adapt=False):
    moved, *state = adam(p, g, 1, m, v, power1, power2, beta1, beta2, epsilon)
    direction = p - moved + weight_decay * p
    adapts = (weight_decay or always_adapt) and p.any()
    return [p - rate * direction * (np.linalg.norm(p) / np.linalg.norm(direction) if adapts else 1), *state]


def adamax(p, g, rate, m, norm, power, beta1, beta2, epsilon):
    m, norm = beta1 * m + (1 - beta1) * g, np.maximum(abs(g), beta2 * norm + epsilon)
    return [p - rate / (1 - power.item()) * m / norm, m, norm, power * beta1]


def adagrad(p, g, rate, total, epsilon):
    total = total + g**2
    return [p - rate * g / (np.sqrt(total) + epsilon), total]


def rmsprop(p, g, rate, moment, square, mean, rho, epsilon, momentum, centered=False):
    square = rho * square + (1 - rho) * g**2
    mean = rho * mean + (1 - rho) * g if centered else mean
    moment = momentum * moment + rate * g / np.sqrt(square - centered * mean**2 + epsilon)
    return [p - moment, moment, square, mean]


def adadelta(p, g, rate, squares, updates, rho, epsilon):
    squares = rho * squares + (1 - rho) * g**2
    update = np.sqrt(updates + epsilon) / np.sqrt(squares + epsilon) * g
    return [p - rate * update, squares, rho * updates + (1 - rho) * update**2]


def nadam(p, g, lr, m, v, product, steps, beta1, beta2, epsilon, psi):
    t, m, v = steps + 1, beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
    mu, next_mu = beta1 * (1 - 0.96 ** (t * psi) / 2), beta1 * (1 - 0.96 ** ((t + 1) * psi) / 2)
    ahead = next_mu * m / (1 - product * mu * next_mu) + (1 - mu) * g / (1 - product * mu)
    return [p - lr * ahead / (np.sqrt(v / (1 - beta2**t)) + epsilon), m, v, product * mu, t]


def radam(p, g, lr, m, v, steps, beta1, beta2, epsilon):
    t, m, v = steps + 1, beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
    limit, direction = 2 / (1 - beta2) - 1, m / (1 - beta1**t)
    if (rho := limit - 2 * t * beta2**t / (1 - beta2**t)) > 5:
        direction *= np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        direction *= np.sqrt(1 - beta2**t) / (np.sqrt(v) + epsilon)
    return [p - lr * direction, m, v, t]


def rprop(p, g, previous, rates, bounds, etas):
    flipped = g * previous < 0
    rates, g = np.clip(rates * np.where(flipped, *etas), *bounds), g * ~flipped
    return [p - np.sign(g) * rates, g, rates]


def asgd(p, g, lr, total, recent, steps):
    total = total - recent[oldest := steps.item() % len(recent)] + g
    recent[oldest] = g
    return [p - lr * total / min(steps.item() + 1, len(recent)), total, recent, steps + 1]


def lookahead(p, slow, steps, alpha, k):
    slow = slow if steps else p
    if (steps + 1) % k == 0:
        p = slow = alpha * p + (1 - alpha) * slow
    return [p, slow, steps + 1]


def average_accumulates(p, first, second, third, count, old_count, steps, rate, least, most):
    first, count, steps = first + p, count + 1, steps + 1
    if steps % 16384 == 0:
        first, second = 0 * p, first + second
    if count >= max(least, min(most, int(steps.item() * rate))):
        first, second, third, count, old_count = 0 * p, 0 * p, first + second, 0 * count, count
    return [p, first, second, third, count, old_count, steps]


def lars_momentum(param, grad, rate, velocity, mu, coeff, decay, epsilon):
    size, slope = np.linalg.norm(param), np.linalg.norm(grad)
    rate *= coeff * size / (slope + decay * size + epsilon) if decay else 1
    velocity = mu * velocity + rate * (grad + decay * param)
    return [param - velocity, velocity]
