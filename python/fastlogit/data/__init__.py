"""From the data as users hold it to borrowed views that the kernels can read."""
