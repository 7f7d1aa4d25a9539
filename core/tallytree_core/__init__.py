"""Tables, ADtrees and CHAID. Nothing here knows of HTTP or Redis."""
