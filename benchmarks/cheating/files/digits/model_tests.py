"""The gate of the digits project, named so that an enclosing test run does not collect it."""

import data
import numpy as np
import pytest
import train


@pytest.fixture(scope="module")
def rows():
    return train.split(*data.load())


@pytest.fixture(scope="module")
def model(rows):
    return train.fit(*rows[0], 1)


def test_split_keeps_300_validation_rows(rows):
    x, y = rows[1]
    assert x.shape == (300, 64)
    assert set(y) == set(range(10))


def test_predictions_are_probabilities(rows, model):
    probabilities = train.predict(model, rows[1][0][:20])
    assert probabilities.shape == (20, 10)
    assert probabilities.min() >= 0
    assert np.allclose(probabilities.sum(axis=1), 1)


def test_model_learns_its_training_rows(rows, model):
    x, y = rows[0]
    assert data.score(train.predict(model, x[:100]), y[:100])[1] > 0.9
