"""Gymnasium environments and search problems. Imports neither torch nor Ray."""
