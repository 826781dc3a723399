"""The model file and the runtimes that execute a material."""
