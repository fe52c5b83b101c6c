"""A job whose images are like those of a refined experiment."""
