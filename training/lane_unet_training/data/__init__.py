"""From labelled frames to augmented batches, on the CPU or on a GPU."""
