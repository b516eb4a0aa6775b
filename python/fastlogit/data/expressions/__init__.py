"""A formula's expressions as trees, which give the values, the exact slopes and the stored form."""

from types import SimpleNamespace

Expressions = SimpleNamespace  # A perceptron pickled in format version 1 names this class.
