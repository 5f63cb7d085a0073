"""From the network's outputs to lines, markings and masks in the view."""
