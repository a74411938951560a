"""The command line: one module per command."""

lazy from btpinball.cli.application import main

__all__ = ["main"]
