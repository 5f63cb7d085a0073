"""The camera's extrinsics: given, stored, or estimated from the lanes."""
