"""The error rate at which every test of the package draws its conclusion."""

SIGNIFICANCE_LEVEL = 0.05
