"""The road over time: its shape, its lines' identities, and the mount."""
