"""What a model knows from examples: its gallery, enrolled classes, and which frames are familiar."""
