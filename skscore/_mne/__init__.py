"""What stands behind `skscore.mne`. MNE is imported only when it is needed."""
