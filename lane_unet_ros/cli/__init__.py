"""The `lane-unet` command."""
