"""Reinforcement learning with sequence models, on Ray."""
