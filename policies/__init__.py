"""Policies, which turn maps or observations into actions.

A hierarchical agent has three stages. A global policy (`policies.goals`) chooses a distant goal from the map. The
planner (`policies.planning`) finds a path there and picks a nearby waypoint on it. A local policy (`policies.local`)
chooses the action that leads to the waypoint.

A flat policy (`policies.flat`) goes from observations to actions with one network. `policies.networks` has the
building blocks that all learned policies share.
"""
