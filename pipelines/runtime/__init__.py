"""Running an encoder fast: engines, cached graphs, the fidelity rule, and the one extraction loop."""
