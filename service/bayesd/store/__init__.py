"""Bytes in a database. Nothing here knows what they mean."""
