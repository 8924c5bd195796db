"""Kernels generated for an elementwise formula over a graph's edges, forward and backward."""
