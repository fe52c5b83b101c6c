"""The public classes that describe an experiment: beam, crystal, detector and the rest."""
