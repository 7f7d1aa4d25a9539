"""From values as they were written to typed ones, and deciding which type and spelling a column has."""
