"""Products of more experts than dimensions."""
