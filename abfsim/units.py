"""The units in which regret is measured. Two different ones never share an axis."""

REWARD, LABEL_PROBABILITY = "reward", "label probability"
