"""What surrounds a node's GPUs: storage, sensors, memory and the cloud."""

from tests.lab.room.room import Room

__all__ = ["Room"]
