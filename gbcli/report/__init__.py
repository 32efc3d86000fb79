"""The HTML page that describes a model."""
