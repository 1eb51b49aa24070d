"""One question under many fits, models or discounts."""
