from edge_runtime.cli import program

program()
