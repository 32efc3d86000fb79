"""Training on an NVIDIA GPU. Only `support` can be imported without the `cuda` extra."""
