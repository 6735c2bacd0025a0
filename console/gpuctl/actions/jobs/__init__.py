"""Actions on jobs. They ask the scheduler alone, and dial no compute node."""
