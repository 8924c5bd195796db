"""Running a model's own messages on lazy gathers, and what that leaves on fused kernels.

The README in this folder follows one call through these files.
"""
