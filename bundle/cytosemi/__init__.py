"""Semi-supervised cytology segmentation and cell classification."""
