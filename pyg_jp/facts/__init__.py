"""One model of all relations: typed paths, and an embedding with a map for each relation."""
