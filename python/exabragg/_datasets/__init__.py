"""Writing images and their ground truth, running a batch, and reading the files back."""
