"""What was simulated, written beside the images."""
