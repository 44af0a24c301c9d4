"""Filter, sort, page and summarize rows, a column at a time. No I/O."""
