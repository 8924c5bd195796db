from pyg_stc.cli import main

main()
