"""The service with Redis: its workers, and the datasets that are made of sites."""
