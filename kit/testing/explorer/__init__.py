"""Makes scenarios from a CRD, runs them on the simulation, and judges them by rules that hold for any controller."""
