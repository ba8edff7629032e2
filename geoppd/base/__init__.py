"""What every layer shares: errors, units, windows, kernels, and care with files and tables."""
