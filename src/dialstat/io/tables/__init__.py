"""Tables: delimited text, JSON, Parquet and workbooks, and what their cells mean."""
