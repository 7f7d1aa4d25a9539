"""Tasks on other processes and machines: what the service and its workers say to each other through Redis."""
