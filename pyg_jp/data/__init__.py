"""What a model knows: a schema, a log of events, and the links that those merge into."""
