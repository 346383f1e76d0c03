"""Hierarchical active exploration."""
