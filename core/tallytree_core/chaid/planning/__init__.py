"""Before the first level: check the settings, survey the shards, and make the plan. Begin at `planner`."""
