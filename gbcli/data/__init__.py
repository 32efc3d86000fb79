"""From bytes to blocks of rows."""
