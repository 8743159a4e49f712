"""The networks, their training and their weights. The only package that imports torch."""
