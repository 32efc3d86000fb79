"""What all other packages stand on: compilation, threads, files and errors."""
