"""Data larger than memory or one machine: the same sums, added over parts."""
