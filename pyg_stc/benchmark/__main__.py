"""``python -m pyg_stc.benchmark``: the command for a machine with only torch, PyG and numba."""

import sys

from pyg_stc.benchmark.run import main

try:
    main(sys.argv[1:])
except ModuleNotFoundError as error:
    sys.exit(f"error: These options read a file, which needs {error.name}. Install all of pyg_stc.")
except (ValueError, OSError) as error:
    sys.exit(f"error: {error}")
