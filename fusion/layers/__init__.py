"""The torch modules. Nothing imports this package until a model is trained or loaded."""
