"""Planning far ahead: clusters of what is left to explore, and an open tour over them.

Start with `planner`, which policies call. It keeps the coarse graph of `regions` up to date, groups what is left into
`clusters`, and has `ordering` solve the travelling salesman's problem over them.
"""
