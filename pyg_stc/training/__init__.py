"""The training loop that the classifiers share. It is not part of the public interface."""

__all__: list[str] = []
