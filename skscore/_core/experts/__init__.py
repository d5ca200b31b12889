"""Products of experts: densities, objectives, normalisers, draws and denoising."""
