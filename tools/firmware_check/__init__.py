"""Creates a user's firmware from a template, and checks it before it is flashed."""
