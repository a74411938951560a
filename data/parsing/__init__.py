"""The stages of the file reader, in the order in which data passes through them.

1. bytes: `files`
2. a table of cells: `loading`, over `delimited`, `workbook` and `parquet`, which use `layout`;
   then `date_parts`
3. column roles: `symbols.split_columns`, then `roles`
4. typed values: `values`, over `numbers` and `times`, which uses `core.dates`,
   `core.time_of_day` and `core.zones`
5. validated bars: `sections` and `symbols.split_rows`, then `bars`; or typed rows: `rows`

`pipeline` joins the stages for one file, and `selection` chooses among symbols and files.
"""
