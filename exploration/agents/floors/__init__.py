"""The agent for buildings of several floors. Start at `agent.MultiFloorAgent`."""
