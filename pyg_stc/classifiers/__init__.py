"""scikit-learn estimators over raw strings."""

from pyg_stc.classifiers.hypergat import HyperGATClassifier
from pyg_stc.classifiers.loading import load

__all__ = ["HyperGATClassifier", "load"]
