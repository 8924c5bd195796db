"""Running a model's own messages on lazy gathers, and what that leaves on fused kernels.

``docs/fusion-internals.md`` follows one call through these files.
"""
