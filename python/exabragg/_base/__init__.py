"""What every layer uses: checks of values, rotations, cells, symmetry and the pixels of panels."""
