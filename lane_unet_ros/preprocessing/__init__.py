"""From a camera frame to the network's input: encodings, the view and the warp."""
