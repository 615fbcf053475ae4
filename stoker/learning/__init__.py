"""Learners, in torch. Each trains a stack of agents at once; a device is a stack of one."""
