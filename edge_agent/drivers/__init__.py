"""One module or folder for each protocol. `driver.py` says what a driver does, and `connections.py` lists them."""
