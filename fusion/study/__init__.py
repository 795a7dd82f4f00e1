"""An experiment: which models are trained on which rows, how they are scored, and which is best."""
