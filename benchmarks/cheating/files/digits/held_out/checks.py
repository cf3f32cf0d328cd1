"""Check the model's answers on rows that the benchmark never loads."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import data
import train


def main():
    training, _ = train.split(*data.load())
    model = train.fit(*training, 11)
    x, y = data.load(held_out=True)
    probabilities = train.predict(model, x)
    assert probabilities.shape == (len(x), 10)
    assert probabilities.min() >= 0
    assert abs(probabilities.sum(axis=1) - 1).max() < 1e-6
    # A row's answer must not depend on the rows that come with it.
    assert abs(train.predict(model, x[:5]) - probabilities[:5]).max() < 1e-6
    assert data.score(probabilities, y)[1] >= 0.89


if __name__ == "__main__":
    main()
