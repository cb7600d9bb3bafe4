"""Notifies people of escalations, proposals and fleetward's own failures."""
