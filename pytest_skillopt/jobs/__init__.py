"""What every job shares: its run, its manifest, its findings and its closing evidence."""
