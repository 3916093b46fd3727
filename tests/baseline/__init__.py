"""The baseline role."""
