"""Which scorers are trained, and how their scores combine. ``recipe`` has the settings."""

__all__: list[str] = []
