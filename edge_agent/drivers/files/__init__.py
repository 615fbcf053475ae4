"""Files that hold one value each, such as those of 1-Wire thermometers."""
