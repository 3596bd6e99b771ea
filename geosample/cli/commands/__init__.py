"""One module for each command, named after it.

A module has `SUMMARY`, `USAGE` and `EXAMPLE` for its help, `add_arguments(parser)` and
`run(arguments)`. To add a command, write its module and list it in `cli/parser.py`.
"""
