"""HTTP routes, a module to each resource."""
