"""Supervises a fleet on several hosts: each runs a child daemon that reports to one parent.

Children detect and act on their own. The parent shows the whole fleet, finds deadlocks and outages
that span hosts, and forwards an operator's commands.
"""
