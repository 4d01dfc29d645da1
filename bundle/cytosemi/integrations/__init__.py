"""Thin adapters to the tools that labs already run. None has preprocessing, tiling or a CRF of its own."""
