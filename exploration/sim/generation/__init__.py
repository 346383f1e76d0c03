"""Seeded buildings: floor plans, rooms and furniture."""
