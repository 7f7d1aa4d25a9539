"""CHAID trees, grown level by level."""
