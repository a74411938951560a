"""Results as charts, text, JSON, CSV and HTML."""
