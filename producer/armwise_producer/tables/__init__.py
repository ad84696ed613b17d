"""One reader for every table: datasets, logs and totals, as CSV, TSV, JSON Lines, gzip, Parquet or a workbook.

A `sheet` is a file's cells as they lie. `table` finds the header among them and streams the rows below it. `cells`
and `times` give values their meaning, or refuse them with the row, the column and the value.
"""
