"""The dashboard. Jobs are ordinary pytest processes, and all that it shows comes from their run folders."""
