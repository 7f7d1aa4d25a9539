"""The engine behind every interface, and its HTTP routes."""
