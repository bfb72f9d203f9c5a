"""Several trained models used as one."""
