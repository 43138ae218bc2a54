"""Bytes to typed rows: split a body into records, parse them into cells, and check each cell."""
