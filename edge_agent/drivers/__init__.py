"""One folder for each protocol. `driver.py` says what a driver does, and `protocols.py` lists them.

A folder's `settings.py` has its keys for the site file. Only its `driver.py` loads the protocol's library.
"""
