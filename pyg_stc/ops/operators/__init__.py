"""The kernels as differentiable torch operators: ``base.py``, and then a file for each."""
