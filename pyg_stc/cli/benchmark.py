"""``pyg-stc benchmark``."""

from typing import Any

from typer import Context

# Its flags take lists, as in `--entries 1k 500k`, so the benchmark parses them and prints its help.
SETTINGS: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "add_help_option": False,
}


def benchmark(context: Context) -> None:
    """Check and time the fused kernels and layers against PyG, on a GPU if there is one."""
    from pyg_stc.benchmark.run import main

    main(context.args)
