import numpy as np


def largest(x):
    return np.tanh(x).max(-1), x.argmax(-1)
