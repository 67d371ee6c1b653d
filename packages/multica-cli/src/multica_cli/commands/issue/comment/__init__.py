"""Read and write an issue's comments."""
