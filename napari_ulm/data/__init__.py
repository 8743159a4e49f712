"""The values that every other package exchanges: axes, units and validation."""
