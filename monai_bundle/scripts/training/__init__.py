"""Training the deployed networks."""
