"""Series of shots: what varies, how a shot is drawn, its labels, and the iterator over images."""
