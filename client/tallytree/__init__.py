"""Exact counts and CHAID trees for big categorical tables."""
