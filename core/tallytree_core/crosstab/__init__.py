"""Sparse cross-tables, and the test of independence on them. Start with tabulator.py."""
