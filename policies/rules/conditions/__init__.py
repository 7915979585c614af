"""The conditions of `finished` and `live` rules. `table.py` lists them all."""
