"""Tables, from CSV files, inline rows, dicts of columns and data frames."""
