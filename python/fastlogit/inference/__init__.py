"""Predictions, covariances, tests, intervals and effects."""
