"""Built-in speed-of-light metrics. The `.counters` files here define them."""
