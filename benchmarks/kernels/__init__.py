"""The kernel benchmark. It needs only torch, PyG, numba and scikit-learn, and Triton on CUDA."""
