"""Staged self-training for segmentation."""
