"""Planning far ahead: routes over all that is left to explore, for sensors that see far.

Start with `following`, which is the global policy. It has `survey` work out what there is to see, as `probes`, and from
which of the `regions` of a coarse graph each is seen. A planner then chooses the stops and their order: `watchman`
improves one `route` over everything. The baselines are `tare`, which tours `clusters`, and `visibility`.
"""
