"""Agents, which turn observations into actions. None of them can see the simulator's ground truth.

`acting` has the interface that the rollout loop uses. `hierarchical` is the main agent, and `goal_sources` and
`traffic` hold the parts that adapt it to a task or a team. `flat`, `joint` and `gym` run a single network, and
`external` runs a user's class. `single` and `single_gym` wrap an agent for one robot; `load_agent` returns those.
"""
