"""The torch side of the encoders. Nothing imports this package while a cached graph will do."""
