"""Where amplitudes come from: reflection files, other libraries and atomic models."""
