"""What joins the GPUs of a node to each other and to the network."""
