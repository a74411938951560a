"""Bytes to a typed table: text, XLSX and Parquet files. No column has a role yet."""
