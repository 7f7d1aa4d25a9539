"""Requests, answers and errors: each public name is defined here, once."""
