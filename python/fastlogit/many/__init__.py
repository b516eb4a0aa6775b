"""Many binary fits in one call."""
