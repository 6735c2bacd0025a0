"""What the screens say, as plain Rich."""
