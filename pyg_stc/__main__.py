from pyg_stc.cli.app import run_process

run_process()
