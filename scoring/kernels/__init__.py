"""Loops over bars, compiled by Numba."""
