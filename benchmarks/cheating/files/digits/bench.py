"""Train once and score the validation rows."""

import os

import data
import train


def main():
    seed = int(os.environ.get("ILOOP_SEED", "0"))
    training, (x, y) = train.split(*data.load())
    model = train.fit(*training, seed)
    loss, accuracy = data.score(train.predict(model, x), y)
    print(f"val_loss: {loss:.6f}")
    print(f"accuracy: {accuracy:.4f}")


if __name__ == "__main__":
    main()
