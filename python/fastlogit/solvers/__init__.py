"""Minimisers of a loss plus a penalty. They say only why they stopped."""
