"""The kernels as differentiable torch operators, a file each.

A backward pass runs the kernels too, unless it will itself be differentiated: then it goes through
the plain formula.
"""
