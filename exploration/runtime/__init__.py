"""What a process needs apart from robotics: threads, locks, caches, progress and checkpoint files."""
