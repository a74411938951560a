"""Exceptions, argument validation and the conversion of users' arrays and frames."""
