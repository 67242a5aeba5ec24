"""Running the step functions of generators and of recursions. See `converters/resumable`."""
