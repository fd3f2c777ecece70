"""The command line: one thin module for each command, importing heavy libraries only when it runs."""
