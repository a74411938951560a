"""Builders that turn each kind of result into a `Report`."""
