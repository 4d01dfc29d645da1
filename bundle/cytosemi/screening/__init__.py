"""From a slide to measured, classified and ranked cells."""
