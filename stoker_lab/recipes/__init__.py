"""How each shipped model is built."""
