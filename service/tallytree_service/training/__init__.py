"""What the controller needs for each training: its status, its records, and the thread that runs it."""
