"""What the log of events says of the next one. Only strictly earlier events describe an event."""
