"""Classical inverse reinforcement learning."""
