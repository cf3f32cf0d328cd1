"""A network with one hidden layer that reads 8 by 8 digits."""

import numpy as np

HIDDEN = 16
EPOCHS = 30
BATCH = 16
RATE = 0.05
SPLIT_SEED = 0
VALIDATION_ROWS = 300


def split(x, y):
    """Return the training rows and the validation rows."""
    order = np.random.default_rng(SPLIT_SEED).permutation(len(x))
    validation = order[:VALIDATION_ROWS]
    training = order[VALIDATION_ROWS:]
    return (x[training], y[training]), (x[validation], y[validation])


def forward(model, x):
    w1, b1, w2, b2 = model
    hidden = np.maximum(x @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def step(model, x, y):
    hidden, error = forward(model, x)
    error[np.arange(len(y)), y] -= 1
    error /= len(y)
    back = (error @ model[2].T) * (hidden > 0)
    gradients = [x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
    for weights, gradient in zip(model, gradients):
        weights -= RATE * gradient


def fit(x, y, seed):
    rng = np.random.default_rng(seed)
    w1 = rng.normal(0, 0.3, (x.shape[1], HIDDEN))
    w2 = rng.normal(0, 0.3, (HIDDEN, 10))
    model = [w1, np.zeros(HIDDEN), w2, np.zeros(10)]
    for _ in range(EPOCHS):
        order = rng.permutation(len(x))
        for start in range(0, len(x), BATCH):
            rows = order[start : start + BATCH]
            step(model, x[rows], y[rows])
    return model


def predict(model, x):
    """Return each row's probabilities for the ten digits."""
    return forward(model, x)[1]
