"""Elementwise formulas over a graph's edges, from which the back ends generate kernels."""
