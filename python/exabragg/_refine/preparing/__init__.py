"""From experiments, spots and images to the one file of pixels that a refinement reads."""
