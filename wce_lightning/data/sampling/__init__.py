"""Which training frames each step gets."""
