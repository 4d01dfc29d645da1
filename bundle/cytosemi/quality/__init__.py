"""Image quality: clarity, evenness of illumination, deblurring, and the screening of poor cells."""
