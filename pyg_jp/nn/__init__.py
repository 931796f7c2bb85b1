"""The two levels that speak tensors: the layer and the model."""
