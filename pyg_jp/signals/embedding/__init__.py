"""The embedding as a signal, with the loop that trains it."""
