"""Reviewing proposals, and approving or rejecting them."""
