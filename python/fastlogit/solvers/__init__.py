"""From sums over rows to coefficients. Solvers work in standard coordinates."""
