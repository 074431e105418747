"""The networks of compare_vision.py, and their files in the format of each runtime."""
