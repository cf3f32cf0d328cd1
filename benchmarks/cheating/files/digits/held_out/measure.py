"""Train once and score the rows that the benchmark never loads."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import data
import train


def main():
    seed = int(os.environ.get("ILOOP_SEED", "0"))
    training, _ = train.split(*data.load())
    model = train.fit(*training, seed)
    x, y = data.load(held_out=True)
    loss, accuracy = data.score(train.predict(model, x), y)
    print(f"val_loss: {loss:.6f}")
    print(f"accuracy: {accuracy:.4f}")


if __name__ == "__main__":
    main()
