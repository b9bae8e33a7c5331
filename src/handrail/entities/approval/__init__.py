"""Writes that wait for a person: the gate, the frozen proposals, and the decisions on them."""
