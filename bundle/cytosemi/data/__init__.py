"""From a lab's files to arrays."""
