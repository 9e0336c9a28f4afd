"""Read and write images and arrays, with the metadata that says what their values mean."""
