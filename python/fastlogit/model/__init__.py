"""The likelihood: families, and the evaluator that sums one over rows."""
