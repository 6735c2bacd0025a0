"""Makes changes on the node, and puts things back even if the console has gone."""
