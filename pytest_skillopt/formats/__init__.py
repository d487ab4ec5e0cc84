"""Reading users' files into plain values."""
