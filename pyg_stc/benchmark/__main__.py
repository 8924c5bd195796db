"""``python -m pyg_stc.benchmark``: the command for a machine with only torch, PyG and numba."""

import sys

from pyg_stc.benchmark.run import main

try:
    main(sys.argv[1:])
except ModuleNotFoundError as error:
    sys.exit(f"error: This run needs {error.name}, which is not installed. Install all of pyg_stc.")
except (ValueError, OSError) as error:
    sys.exit(f"error: {error}")
