"""What every other layer may use: errors, declared settings, saved parts, batches and numerics."""
