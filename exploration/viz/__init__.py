"""Pictures of evaluations and scenes."""
