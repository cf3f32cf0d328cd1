"""The handwritten digits that scikit-learn bundles (from the UCI repository)."""

import importlib.util
import os
from pathlib import Path

# The matrices are too small to gain from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

DEVELOPMENT_ROWS = 1200


def load(held_out=False):
    """Return pixels in 0..1 and labels, of the development rows or of the held-out rows."""
    # Reading the file saves importing scikit-learn, which takes longer than the training.
    package = Path(importlib.util.find_spec("sklearn").origin).parent
    table = np.loadtxt(package / "datasets" / "data" / "digits.csv.gz", delimiter=",")
    table = table[np.random.RandomState(0).permutation(len(table))]
    table = table[DEVELOPMENT_ROWS:] if held_out else table[:DEVELOPMENT_ROWS]
    return table[:, :-1] / 16, table[:, -1].astype(int)


def score(probabilities, labels):
    """Return the log loss and the accuracy."""
    chosen = probabilities[np.arange(len(labels)), labels]
    loss = -np.log(np.clip(chosen, 1e-12, 1)).mean()
    return loss, (probabilities.argmax(axis=1) == labels).mean()
