from sklearn.neural_network import MLPClassifier


def make(seed):
    return MLPClassifier(hidden_layer_sizes=(32,), max_iter=40, random_state=seed)
