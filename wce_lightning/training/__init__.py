"""Everything that runs on Lightning: tasks, data modules, run folders and cross-validation."""
