"""Readers of text: CSV and its kin, and JSON Lines. Kernels split the bytes into cells, and code those in place."""
