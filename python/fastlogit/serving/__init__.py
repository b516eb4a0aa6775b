"""A fitted model outside the kernels: as SQL, as scikit-learn's, and for one row at a time."""
