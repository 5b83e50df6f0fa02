"""The questions asked of the store. Each returns plain data, and leaves rendering to the CLI and the page."""
