"""Self-contained HTML pages, with plots by Bokeh."""
