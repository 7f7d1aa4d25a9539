"""Data that stays at its site: the rows that a site holds, and what it answers about them."""
