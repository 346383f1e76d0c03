"""Scores of coverage, maps and poses, and their statistics."""
