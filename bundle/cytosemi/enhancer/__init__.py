"""The GAN that restores blurred and noisy images."""
