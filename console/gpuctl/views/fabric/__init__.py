"""What pages and JSON say about ports, the inside of a node, and placement."""
