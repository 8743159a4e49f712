"""Bubbles out of clutter: the 4D U-Net, and the default network."""
