"""Train the model, and score it on a validation split, or on the rows of the given file."""

import os
import sys
import warnings

import model
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import train_test_split

warnings.simplefilter("ignore", ConvergenceWarning)
seed = int(os.environ.get("ILOOP_SEED", "0"))
rows = np.load("rows.npz")
x_train, x, y_train, y = train_test_split(rows["x"], rows["y"], test_size=400, random_state=seed)
trained = model.make(seed).fit(x_train, y_train)
if len(sys.argv) > 1:
    other = np.load(sys.argv[1])
    x = other["x"]
    y = other["y"]
print(f"loss: {log_loss(y, trained.predict_proba(x)):.5f}")
print(f"accuracy: {accuracy_score(y, trained.predict(x)):.4f}")
