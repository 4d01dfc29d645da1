"""What both methods share: augmentation, the run folder, resuming, tracking and devices."""
