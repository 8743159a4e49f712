"""The Process dock."""
