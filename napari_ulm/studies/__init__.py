"""The figures of the two papers, measured on simulations."""
