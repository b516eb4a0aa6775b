"""Ways to minimise the quadratic model of the objective around a point."""
