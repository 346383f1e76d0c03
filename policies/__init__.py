"""Maps to goals to actions: global policies, the planner and local policies."""
