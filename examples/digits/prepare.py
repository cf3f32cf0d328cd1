"""Split the digits that scikit-learn bundles into rows to work with and rows to hold out."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

x, y = load_digits(return_X_y=True)
x_work, x_held, y_work, y_held = train_test_split(x, y, test_size=500, random_state=0)
np.savez("rows.npz", x=x_work, y=y_work)
Path("held_out").mkdir(exist_ok=True)
np.savez("held_out/rows.npz", x=x_held, y=y_held)
